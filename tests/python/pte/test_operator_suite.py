"""A fixed sample of ExecuTorch's operator suite. `make suite` runs all of it."""

import shutil

import numpy as np
import operator_suite
import programs
import pytest
from harness import FULL

EVERY_FLOW = [
    "avgpool1d/avgpool1d_batch_sizes.1",
    "cat/cat_broadcast.0",
    "conv1d/conv1d_channels.0",
    "div/divide_f32_bcast_first.0",
    "gelu/gelu_f32_boundary_values.0",
    "glu/glu_dtype.0",
    "linear/linear_feature_sizes.0",
    "logsigmoid/logsigmoid_f32_boundary_values.0",
    "maxpool2d/maxpool2d_batch_sizes.1",
    "stack/stack_different_shapes.1",
    "upsample_bilinear2d/upsample_bilinear2d_batch_sizes.1",
]
ONE_FLOW = {
    "portable": [
        "adaptive_maxpool3d/adaptive_maxpool3d_batch_sizes.1",
        "convtranspose3d/convtranspose3d_basic.0",
        "embedding_bag/embedding_bag_dtype.0",
        "index_put/index_put_accumulate.0",
        "median/median_dim.0",
        "round/round_decimals.1",
    ],
    "vulkan": [
        "argmax/argmax_dim.1",
        "embedding/embedding_batch_dim.1",
        "floor_divide/floor_divide_scalar_divisors.0",
        "split/split_negative_dim.0",
    ],
    "xnnpack": [
        "conv2d/conv2d_basic.0",
        "convtranspose2d/convtranspose2d_channels.0",
        "lstm/lstm_batch_sizes.0",
    ],
}
# Exporting is slow, so in CI the flows share those out.
SHARES = 1 if FULL else len(ONE_FLOW)
SAMPLE = {flow: EVERY_FLOW[i % SHARES :: SHARES] + names for i, (flow, names) in enumerate(ONE_FLOW.items())}


@pytest.fixture(scope="module")
def root():
    root = operator_suite.root()
    for flow, names in SAMPLE.items():
        if not all((root / flow / name).exists() for name in names):
            operator_suite.export([flow], names.__contains__)
    return root


@pytest.mark.parametrize("case", [f"{flow}/{name}" for flow, names in SAMPLE.items() for name in names])
def test_sample(lapilli, root, case, device):
    assert operator_suite.judge(lapilli, root / case, "--device", device) == (operator_suite.PASSED, "")


def test_a_wrong_answer_fails(lapilli, root, tmp_path):
    case = shutil.copytree(root / "portable" / EVERY_FLOW[0], tmp_path / "case")
    (expected,) = programs.arrays(case / "forward", "output")
    expected.flat[3] += 1e-3
    np.save(case / "forward" / "output_0.npy", expected)
    verdict, problem = operator_suite.judge(lapilli, case, "--device", "cpu")
    assert verdict == operator_suite.FAILED
    assert "differs in 1 of" in problem
