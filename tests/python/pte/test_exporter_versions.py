"""Programs from older and newer releases of ExecuTorch. The first run installs about 7 GB for each."""

import numpy as np
import programs
import pytest
from engine import distance
from exporters import LLAMAS, RELEASES, SMALL, exported_by, write_checkpoint

pytestmark = pytest.mark.huge

NAMES = [f"{program}-{kind}" for program in SMALL for kind in programs.KINDS]

NOT_EXPORTED = {
    ("0.7.0", "vulkan-8da4w"): "a SpecViolationError",
    ("1.0.1", "vulkan"): "a KeyError for aten::index",
}


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def small(release):
    return exported_by(release, *NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_small_programs_match_pytorch(lapilli, small, name, device):
    programs.check(lapilli, small[name], "--device", device, "--strict")


def test_xnnpacks_tanh_gelu_which_came_with_1_6(lapilli, device):
    programs.check(lapilli, *exported_by("1.6.0", "tanh_gelu-xnnpack").values(), "--device", device)


@pytest.mark.parametrize("kind", LLAMAS)
def test_a_llama_gives_the_true_logits(engine, release, kind):
    if (release, kind) in NOT_EXPORTED:
        pytest.skip(f"ExecuTorch {release} itself fails with {NOT_EXPORTED[release, kind]}")
    (folder,) = exported_by(release, f"llama-{kind}").values()
    ids, expected = np.load(folder / "ids.npy"), np.load(folder / "logits.npy")
    if "8da4w" not in kind:
        return engine.assert_matches(folder / "model.pte", ids, expected[-4:])
    # As in test_llama_programs.py: ExecuTorch also rounds its activations to 8 bits.
    exact = np.load(programs.cached("checkpoint", write_checkpoint) / "logits.npy")
    logits, _ = engine.run(folder / "model.pte", ids, f"feed:{len(ids) - 3}:{len(ids) - 3}", "decode:3")
    assert distance(logits.reshape(expected.shape), expected) < distance(expected, exact) / 4
