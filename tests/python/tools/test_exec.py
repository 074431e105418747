"""`lapilli exec`, and `plan` and `bench` on programs: their files, their JSON and their errors."""

import io
import json
import re

import numpy as np
import pytest
from programs import arrays, export, files, mismatches, module

CPU = ["--device", "cpu"]
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


def layer():
    import torch

    return torch.nn.Sequential(torch.nn.Linear(32, 6), torch.nn.ReLU()), (torch.randn(2, 32),)


def assorted():
    """A method for each question, in one program, since each export costs."""
    import torch

    def counting(dtype):
        return (torch.arange(24).reshape(2, 3, 4) % (2 if dtype == "bool" else 24)).to(getattr(torch, dtype))

    return {
        "copy": (module(lambda x: x + 0), (torch.randn(2, 3, 4),)),
        "dtypes": (module(lambda *xs: [x.permute(2, 0, 1) for x in xs]), tuple(map(counting, DTYPES))),
        "edges": (module(lambda x, y: (x * 2, y + 1)), (torch.tensor(1.5), torch.zeros(3, 0))),
        "bfloat": (module(lambda x: x.permute(1, 0)), (torch.randn(2, 3).bfloat16(),)),
        "last": (
            module(lambda x: x * torch.arange(5)),
            (torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),),
        ),
        "forward": (module(lambda x: (x * 100 + 0.25, x.sum())), (torch.randn(3, 70),)),
    }


@pytest.fixture(scope="module")
def folder():
    return export("assorted", assorted)


@pytest.fixture(scope="module")
def external():
    return export("external-layer", layer, backend={"external_constants": True})


@pytest.fixture
def execute(lapilli, folder, tmp_path):
    """Runs a method on arrays or on files' bytes, and gives the outputs, or the message of a failure."""

    def run(method, *inputs, status=0):
        words = []
        for number, content in enumerate(inputs):
            words += ["-i", tmp_path / f"{number}.npy"]
            words[-1].write_bytes(content if isinstance(content, bytes) else saved(content))
        done = lapilli(
            "exec",
            folder / "model.pte",
            "--method",
            method,
            *words,
            "-o",
            tmp_path / "out",
            *CPU,
            status=status,
        )
        return sentence(done) if status else arrays(tmp_path / "out", "output")

    return run


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def sentence(done):
    assert done.stdout == ""
    assert re.fullmatch(r"lapilli: [^\n]+\n", done.stderr)
    return done.stderr


def inputs_of(folder, run="forward"):
    return [word for path in files(folder / run, "input") for word in ["-i", path]]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_every_form_of_npy_is_read(execute, folder, version, layout, byte_order):
    inputs = [x.astype(x.dtype.newbyteorder(byte_order), layout) for x in arrays(folder / "dtypes", "input")]
    outputs = execute("dtypes", *[saved(x, version) for x in inputs])
    assert [x.dtype.name for x in outputs] == DTYPES
    assert mismatches(outputs, arrays(folder / "dtypes", "output"), 0) == []


def test_arrays_without_axes_or_elements(execute, folder):
    outputs = execute("edges", *arrays(folder / "edges", "input"))
    assert [x.shape for x in outputs] == [(), (3, 0)]
    assert outputs[0] == 3


def test_float32_stands_for_bfloat16(execute):
    step = 2**-7
    given = np.float32([[1, 1 + step / 2, 1 + step * 1.5], [-1 - step * 0.6, np.inf, np.nan]])
    rounded = np.float32([[1, 1, 1 + step * 2], [-1 - step, np.inf, np.nan]])
    assert mismatches(execute("bfloat", given), [rounded.T], 0) == []


SOUND = saved(np.zeros((2, 3, 4), np.float32))
BAD_FILES = {
    "is empty": b"",
    "no .npy file": b"1.0, 2.0, 3.0\n",
    "zip archive": b"PK\3\4" + SOUND,
    "version is 4.0": SOUND[:6] + b"\4" + SOUND[7:],
    "ends within its header": SOUND[:40],
    "header is damaged": SOUND.replace(b"(2, 3", b"(-2,3"),
    r"95 bytes of data, which is too few for float32\[2, 3, 4\]": SOUND[:-1],
    "too many": SOUND + SOUND,
    "too few": SOUND.replace(b"(2, 3, 4), }" + b" " * 14, b"(4611686018427387910, 4),}"),  # wraps to 24
    "dtype is '<c8'": saved(np.zeros(2, np.complex64)),
    "dtype is '<u4'": saved(np.zeros(2, np.uint32)),
    r"dtype is '\|O'": saved(np.array([None])),
    "holds records": saved(np.zeros(2, [("x", "f4")])),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(execute, tmp_path, cause):
    assert re.search(rf"0\.npy.*{cause}", execute("copy", BAD_FILES[cause], status=1))
    assert not (tmp_path / "out").exists()


def test_mutated_npy_files_crash_nothing(program, tmp_path):
    cube = np.arange(24).reshape(2, 3, 4)
    seeds = [
        saved(cube),
        saved(cube.astype(">f2", "F"), (2, 0)),
        saved(np.array(True)),
        saved(np.zeros((3, 0))),
    ]
    for number, seed in enumerate(seeds):
        (tmp_path / str(number)).write_bytes(seed)
    assert program("fuzz_npy")("-runs=5000", *tmp_path.iterdir()).stdout == f"{4 * 5001} inputs\n"


def test_inputs_must_fit_the_method(execute):
    good = np.zeros((2, 3, 4), np.float32)
    assert "names 0 files, and copy takes 1: float32[2, 3, 4]" in execute("copy", status=1)
    assert "names 2 files" in execute("copy", good, good, status=1)
    assert re.search("float64.*float32|float32.*float64", execute("copy", good.astype(np.float64), status=1))
    assert "[2, 3, 4]" in execute("copy", good[:1], status=1)
    assert "no method 'paste'; it has bfloat, copy, dtypes, edges, forward, last" in execute(
        "paste", status=1
    )


def test_outputs_are_listed_and_their_folder_is_made(lapilli, folder, device, tmp_path):
    out = tmp_path / "a b" / "é"
    command = ["exec", folder / "model.pte", *inputs_of(folder), "-o", out, "--device", device]
    assert lapilli(*command).stdout == f"{out}/output_0.npy  float32[3, 70]\n{out}/output_1.npy  float32[]\n"
    result = json.loads(lapilli(*command, "--json").stdout)
    assert result["device"].startswith(device)
    assert result["fallback_nodes"] == 0
    assert result["outputs"] == [
        {"path": f"{out}/output_0.npy", "dtype": "float32", "shape": [3, 70]},
        {"path": f"{out}/output_1.npy", "dtype": "float32", "shape": []},
    ]
    assert sorted(path.name for path in out.iterdir()) == ["output_0.npy", "output_1.npy"]
    assert mismatches(arrays(out, "output"), arrays(folder / "forward", "output")) == []


def test_an_output_replaces_the_old_file_whole(lapilli, folder, tmp_path):
    earlier = saved(np.arange(3))
    (tmp_path / "output_0.npy").write_bytes(earlier)
    (tmp_path / "output_2.npy").write_bytes(earlier)
    with open(tmp_path / "output_0.npy", "rb") as old:
        done = lapilli("exec", folder / "model.pte", *inputs_of(folder), "-o", tmp_path, *CPU)
        assert old.read() == earlier
    assert np.load(tmp_path / "output_0.npy").shape == (3, 70)
    assert "output_2.npy is left from an earlier run" in done.stderr


def test_wrong_paths_and_usage(lapilli, folder, tmp_path):
    command = ["exec", folder / "model.pte", *inputs_of(folder), *CPU]
    assert "needs -o FOLDER" in sentence(lapilli(*command, status=2))
    assert "f16, q8_0 or q4_0" in sentence(lapilli(*command, "-o", tmp_path, "--weights", "q1", status=2))
    assert "a file has that name" in sentence(lapilli(*command, "-o", folder / "model.pte" / "x", status=1))
    assert "cannot make the folder" in sentence(lapilli(*command, "-o", "", status=1))
    not_a_program = files(folder / "forward", "input")[0]
    assert "ExecuTorch program" in sentence(lapilli("exec", not_a_program, "-o", tmp_path, status=1))


def test_data_files_and_weights(lapilli, external, tmp_path):
    command = ["exec", external / "model.pte", *inputs_of(external), "-o", tmp_path, *CPU]
    assert ".ptd" in sentence(lapilli(*command, status=1))
    (data,) = external.glob("*.ptd")
    expected = arrays(external / "forward", "output")
    lapilli(*command, "--data", data)
    assert mismatches(arrays(tmp_path, "output"), expected) == []
    lapilli(*command, "--data", data, "--weights", "q4_0")
    assert mismatches(arrays(tmp_path, "output"), expected) != []
    assert mismatches(arrays(tmp_path, "output"), expected, 0.2) == []


def test_plan(lapilli, folder, device):
    plan = json.loads(lapilli("plan", folder / "model.pte", "--device", device, "--json").stdout)
    assert plan["partitions"] == 1
    assert plan["device_bytes"] >= plan["largest_binding_bytes"] >= 3 * 70 * 4
    assert {node["device"].split(":")[0] for node in plan["nodes"]} == {device}
    text = lapilli("plan", folder / "model.pte", "--device", device, "--method", "copy").stdout
    assert "partitions       1\n" in text
    assert "tokens" not in text


def test_bench(lapilli, folder, device):
    command = ["bench", folder / "model.pte", "--device", device, "-r", 2]
    result = json.loads(lapilli(*command, "--json").stdout)
    assert result["latency_ms"] >= result["latency_ms_fastest"] > 0
    assert min(result["load_s"], result["peak_rss_bytes"], result["dispatches"]) > 0
    assert "decode_tps" not in result
    assert "latency " in lapilli(*command, "--method", "dtypes").stdout
    assert "latency " in lapilli(*command, "--method", "edges", *inputs_of(folder, "edges")).stdout
