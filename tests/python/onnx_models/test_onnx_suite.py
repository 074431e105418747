"""ONNX's own operator tests, from its wheel."""

import collections
import copy
import warnings

import onnx
import pytest
from harness import ROOT
from onnx.backend.test.loader import load_model_tests
from onnx_suite import array_of, judge

pytestmark = pytest.mark.slow  # Python cannot load a library that was built with sanitizers


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def tally(cases, folder, device="cpu"):
    """How many tests have each verdict. None may be wrong, and 95% of those that are claimed must pass."""
    verdicts = {case.name: judge(case, folder / "model.onnx", device) for case in cases}
    assert {name: why for name, (verdict, why) in verdicts.items() if verdict == "wrong"} == {}
    counts = collections.Counter(verdict for verdict, _ in verdicts.values())
    assert counts["passed"] >= 0.95 * (len(cases) - counts["unclaimed"])
    return counts


def test_the_manual_has_the_counts(cases, tmp_path):
    counts, manual = tally(cases, tmp_path), " ".join((ROOT / "docs" / "onnx.md").read_text().split())
    assert f"{counts['passed']:,} of all {len(cases):,}" in manual
    assert f"{len(cases) - counts['unclaimed']:,} that use only" in manual


def with_constants(case):
    """The tests feed even axes and weights as inputs. Real models have all but the first as initializers."""
    case, ((inputs, outputs), *_) = copy.copy(case), case.data_sets
    case.model = copy.deepcopy(case.model)
    graph = case.model.graph
    if all(port.type.HasField("tensor_type") for port in graph.input):
        for port, x in zip(graph.input[1:], inputs[1:], strict=True):
            graph.initializer.append(onnx.numpy_helper.from_array(array_of(x), port.name))
        del graph.input[1:]
        case.data_sets = [(inputs[:1], outputs)]
    return case


@pytest.mark.full
def test_with_constant_operands(cases, tmp_path):
    tally([with_constants(case) for case in cases], tmp_path)
