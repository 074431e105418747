"""The .pte format, its interpreter and the executor, on programs from the real exporter."""

import functools
import json

import numpy as np
import pytest
from executors import make_calls
from programs import arrays, check, mismatches, runs
from pte_programs import EXPORTS, METADATA, inline, stateful

ARGUMENT = 1


@pytest.fixture
def calls(tmp_path):
    return functools.partial(make_calls, tmp_path)


def assert_true_outputs(results, folders):
    for (nodes, outputs), folder in zip(results, folders, strict=True):
        assert nodes >= 0, outputs
        assert not mismatches(outputs, arrays(folder, "output")), folder


@pytest.mark.parametrize("name", ["control", "numbers", "layouts", "constant_work"])
@pytest.mark.gpu_sample(name=["layouts", "constant_work"])
def test_matches_pytorch_when_one_executor_makes_every_run_twice(calls, device, name):
    folder = EXPORTS[name]()
    folders = [folder / run for run in runs(folder)] * 2
    results = calls(folder / "model.pte", device, *[(each.stem, each) for each in folders])
    assert_true_outputs(results, folders)


@pytest.mark.parametrize("options", [(False, False, False), (True, True, True)], ids=["own", "shared"])
def test_state_lasts_from_call_to_call(calls, device, options):
    folder = stateful(*options)
    folders = [folder / run for run in runs(folder)]
    results = calls(folder / "model.pte", device, *[(each.suffix[1:], each) for each in folders])
    assert_true_outputs(results, folders)


def test_weights_may_be_in_a_data_file(lapilli, device):
    check(lapilli, EXPORTS["external"](), "--device", device)


def test_constants_may_be_inside_the_flatbuffer(calls):
    folder = EXPORTS["constant_work"]()
    assert_true_outputs(calls(inline(folder), "cpu", ("forward", folder / "forward")), [folder / "forward"])


def test_constant_methods_give_their_values(calls):
    results = calls(EXPORTS["numbers"]() / "model.pte", "cpu", *[(name, []) for name in METADATA])
    found = {name: [array.tolist() for array in outputs] for name, (_, outputs) in zip(METADATA, results)}
    assert found == {
        "get_size": [7],
        "get_ids": [2, 2**40],
        "is_fast": [True],
        "get_rate": [0.25],
        "get_name": [list(b"tiny")],
    }


def test_what_depends_on_constants_alone_is_computed_once(lapilli):
    plan = json.loads(lapilli("plan", EXPORTS["constant_work"]() / "model.pte", "--json").stdout)
    named = [(node["op"], node["name"].split(" #")[0]) for node in plan["nodes"]]
    assert named == [("matmul", "aten::mm"), ("mul", "aten::mul"), ("copy", "outputs")]


def test_an_integer_from_a_tensor_stays_data_where_it_can(lapilli):
    model = EXPORTS["numbers"]() / "model.pte"
    assert json.loads(lapilli("plan", model, "--method", "window", "--json").stdout)["nodes"]
    assert (
        "depends on the values of its inputs"
        in lapilli("plan", model, "--method", "counted", status=1).stderr
    )


def test_more_shapes_than_the_executor_keeps(calls, device):
    sizes = [*range(2, 40), 2, 39]
    results = calls(
        EXPORTS["numbers"]() / "model.pte", device, *[("sizes", [np.ones((n, 3), np.float32)]) for n in sizes]
    )
    assert [(len(outputs[0]), outputs[3]) for _, outputs in results] == [(n, 2 * n) for n in sizes]


def test_outputs_may_be_the_next_inputs(calls, device):
    x = np.linspace(0, 1, 10, dtype=np.float32).reshape(5, 2)
    model = EXPORTS["control"]() / "model.pte"
    results = calls(model, device, ("by_shape", [x]), ("by_shape", "-"), ("by_shape", "-"))
    assert not mismatches(results[-1][1], [np.sin(np.sin(np.sin(x)))])


FLOATS, INTEGERS = np.zeros((9, 2), np.float32), np.zeros((2, 3), np.int64)
BAD_CALLS = [
    ("absent", [], ARGUMENT, "no method 'absent'; it has counted, fixed, forward"),
    ("forward", [], ARGUMENT, "takes 1 input, not 0"),
    ("forward", [INTEGERS.astype(np.int32)], ARGUMENT, "input 0 must be int64, not int32"),
    ("forward", [INTEGERS.T], ARGUMENT, "input 0 must have the shape [2, 3], not [3, 2]"),
    ("sizes", [np.zeros((41, 3), np.float32)], ARGUMENT, "a shape of at most [40, 3], not [41, 3]"),
    ("sizes", [np.zeros(4, np.float32)], ARGUMENT, "a shape of at most [40, 3], not [4]"),
    ("fixed", [FLOATS[:3, 0], np.int64(5), np.float64(0.5)], ARGUMENT, "input 1 was fixed at 4"),
    ("fixed", [FLOATS[:3, 0], np.float32(4), np.float64(0.5)], ARGUMENT, "input 1 must be one integer"),
    ("window", [FLOATS, np.array([8])], ARGUMENT, "8 is not from"),
]


def test_bad_calls_are_explained_and_leave_the_executor_working(calls, device):
    folder = EXPORTS["numbers"]()
    good = ("forward", folder / "forward")
    wanted = [(method, inputs) for method, inputs, _, _ in BAD_CALLS]
    results = calls(folder / "model.pte", device, *wanted, good, *wanted, good)
    for half in [results[: len(wanted) + 1], results[len(wanted) + 1 :]]:
        for (status, message), (_, _, expected, cause) in zip(half, BAD_CALLS):
            assert status == -expected and cause in message, (cause, message)
        assert_true_outputs(half[-1:], [good[1]])
