"""Whole networks against eager PyTorch, each as one partition."""

import json

import networks
import pytest
from engine import distance
from programs import KINDS, TOLERANCE, arrays, check, execute

# ExecuTorch's Vulkan delegate fails on these and on ConvNeXt: its issues 17293, 22322 with 22333, and 14053.
SAMPLE = [("mobilenet", "vulkan"), ("small_bert", "vulkan")]


def marks(name, kind):
    if (name, kind) == ("t5", "vulkan"):
        return [pytest.mark.skip(reason="ExecuTorch 1.5.1 cannot export it: its FuseBatchNormPass raises")]
    return [] if (name, kind) in SAMPLE else [pytest.mark.full]


@pytest.mark.parametrize(
    ("name", "kind"),
    [pytest.param(name, kind, marks=marks(name, kind)) for name in networks.NETWORKS for kind in KINDS],
)
def test_matches_pytorch(lapilli, device, name, kind):
    folder, options = networks.published(name, kind), ["--device", device, "--strict"]
    if name == "whisper":
        # In a few elements PyTorch's own f32 is 5e-4 from its f64, so the bound is on the output's scale.
        [actual], [expected] = execute(lapilli, folder, *options), arrays(folder / "forward", "output")
        assert abs(actual - expected).max() < TOLERANCE * abs(expected).max()
        assert distance(actual[0], expected[0]) < TOLERANCE
    else:
        check(lapilli, folder, *options)
    assert json.loads(lapilli("plan", folder / "model.pte", "--json", *options).stdout)["partitions"] == 1
