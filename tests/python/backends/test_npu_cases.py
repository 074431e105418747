"""Saved cases carry the quantization parameters and the labels that an NPU needs to replay them."""

import json
import shutil

import npu
import npu_models as models
import pytest
from harness import costly

LABELS = [
    "concatenation",
    "pad",
    "mean",
    "average_pool",
    "resize_nearest",
    "resize_bilinear",
    "resize_bilinear_aligned",
]


@pytest.fixture(scope="module")
def delegate():
    return f"npu:{npu.xnnpack()}"


@pytest.fixture(scope="module")
def saved(lapilli, tmp_path_factory):
    """Every kind of layer, in a case that the CPU has saved."""
    folder, model = tmp_path_factory.mktemp("npu") / "cases", models.operators_program() / "model.pte"
    lapilli("verify", model, "--device", "cpu", "-r", 1, "--save", folder)
    return folder


@pytest.fixture(scope="module")
def planned(lapilli, delegate):
    """The nodes that the program itself has on the NPU."""
    return list(filter(npu.on_npu, npu.plan(lapilli, models.operators_program(), delegate)["nodes"]))


@pytest.fixture
def replay(lapilli, delegate, saved, tmp_path):
    """Replays the case on the NPU, after `edit` has changed each of its storages."""
    folder = shutil.copytree(saved, tmp_path / "cases")

    def edited(edit, status=0):
        index = json.loads((saved / "cases.json").read_text())
        for storage in index["cases"][0]["storages"]:
            edit(storage)
        (folder / "cases.json").write_text(json.dumps(index))
        words = ["--device", delegate, "--filter", "npu_", "-r", 1, "--json"]
        return lapilli("verify", folder, *words, status=status)

    return edited


def nodes_on_npu(done):
    return json.loads(done.stdout)["nodes_checked"]


def drop(storage, *keys):
    for key in keys:
        storage.pop(key, None)


def test_a_case_has_the_program_s_layers(replay, planned):
    labels = set()
    assert nodes_on_npu(replay(lambda storage: labels.add(storage.get("composite")))) == len(planned)
    assert labels == {None, *LABELS}


@pytest.mark.parametrize("saved_by", ["npu", "cpu"])
def test_so_has_one_from_an_earlier_release(replay, planned, saved_by):
    """Only an NPU wrote levels, and only for activations."""

    def as_then(storage):
        drop(storage, "zero_point", "channel_stride", "scales_bits", "composite")
        if saved_by == "cpu" or storage["kind"] == "constant":
            drop(storage, "levels")

    assert nodes_on_npu(replay(as_then)) == len(planned)


def test_the_npu_infers_neither_labels_nor_scales(replay, planned):
    """Without the weights' scales no partition is worth making, so the filter picks nothing."""
    assert 0 < nodes_on_npu(replay(lambda storage: drop(storage, "composite"))) < len(planned)
    done = replay(lambda storage: storage["kind"] == "constant" and drop(storage, "levels"), status=(1, 2))
    assert "npu_" in done.stderr


@pytest.mark.parametrize("label", [LABELS[-1], *costly(*LABELS[:-1])])
def test_a_wrong_label_does_no_harm(replay, label):
    """It may change the results, or have the case refused. A crash has another status."""
    replay(lambda storage: storage.update(composite=label), status=(0, 1, 3))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"composite": "fft"}, "its composite is not one"),
        ({"zero_point": 1 << 20}, "its zero_point must be"),
        ({"scales_bits": []}, "its scales_bits must"),
        ({"scales_bits": [0x7F800000], "channel_stride": 1}, "its scales_bits must"),
        ({"channel_stride": 0}, "come with a channel_stride"),
    ],
)
def test_bad_parameters_are_refused(replay, change, cause):
    assert cause in replay(lambda storage: storage.update(change), status=1).stderr
