"""Models that cannot run are refused with the cause, and damaged ones crash nothing."""

import numpy as np
import pytest
import test_tflite_detection as detection
import test_tflite_metadata as metadata
import test_tflite_operators as operators
import test_tflite_programs as programs
import test_tflite_weights as weights
from executors import make_calls
from litert import TANH, Model, Subgraph, floats, options
from test_tflite_networks import network


@pytest.fixture
def refusal(lapilli, tmp_path):
    def refuse(model):
        path = model.write(tmp_path) if isinstance(model, Model) else model
        return lapilli("plan", path, "--device", "cpu", status=1, timeout=120).stderr

    return refuse


def single(name, *constants, settings=None, **result):
    model = Model()
    model.output(model.op(name, [model.input(floats(1, 4, 4, 2)), *constants], settings, **result))
    return model


def test_everything_that_is_missing_is_named_at_once(refusal):
    model = single("UNIQUE")
    model.op("FlexErf", [0], b"")
    model.op("GATHER", [model.tensor("string"), [0]])
    model.op("RESHAPE", [0], shape=[1] * 7)
    model.op("ADD", [model.tensor("complex64")])
    model.op("ABS", [model.tensor(externalBuffer=1)])
    model.op("ABS", [0])
    model.root.operatorCodes[-1].builtinCode = 999
    inner = Subgraph(model)
    inner.op("HASHTABLE", [])
    message = refusal(model)
    assert (
        "lacks: UNIQUE, FlexErf, GATHER with string, RESHAPE with more than 6 axes, "
        "ADD with complex64, "
        "ABS with weights in another file, builtin operator 999, HASHTABLE; convert it again"
    ) in message


def test_a_subgraph_for_validation_is_passed_over(lapilli, tmp_path):
    model = single("ABS")
    extra = Subgraph(model)
    extra.table.name = "VALIDATION:main"
    extra.op("validation/decode_jpeg", [], b"")
    lapilli("plan", model.write(tmp_path), "--device", "cpu")


def calling_itself():
    model = Model()
    model.add("CALL_ONCE", [], [], options("CallOnce"))
    return model


def endless():
    model = programs.looping(1)
    model.root.subgraphs[1].outputs[0] = 0  # the counter stays as it is
    model.root.subgraphs[1].operators.clear()
    model.root.subgraphs[1].outputs[2] = 2
    return model


def edited(model, path, value):
    """`path` leads from the first subgraph to a field."""
    *steps, last = path
    subject = model.table
    for step in steps:
        subject = subject[step] if isinstance(step, int) else getattr(subject, step)
    setattr(subject, last, value)
    return model


def sparse():
    return weights.layer("CONV_2D", weights.pruned(np.float32, (1, 1)))


def per_channel():
    return weights.layer("CONV_2D", weights.in_bytes)


FAULTS = {
    "nested more than 16 deep": calling_itself,
    "one of its loops may never end": endless,
    "is read before it is written": lambda: edited(single("ABS"), ["operators", 0, "inputs"], [1]),
    "it refers to tensor 7 of 2": lambda: edited(single("ABS"), ["outputs"], [7]),
    "it has no buffer 9": lambda: edited(single("ABS"), ["tensors", 0, "buffer"], 9),
    "has the impossible shape": lambda: edited(single("ABS"), ["tensors", 0, "shape"], [1 << 30] * 3),
    "does not fit its data": lambda: edited(single("ADD", floats(1)), ["tensors", 2, "shape"], [2]),
    "the scales or zero points of tensor 't1' are invalid": lambda: edited(
        per_channel(), ["tensors", 1, "quantization", "quantizedDimension"], 1
    ),
    "has invalid sparse indices": lambda: edited(sparse(), ["tensors", 1, "shape"], [4, 3, 3, 4]),
    "too many steps": lambda: edited(sparse(), ["tensors", 1, "shape"], [4, 3, 3, 1 << 24]),
    "has too little data": lambda: edited(
        weights.layer("FULLY_CONNECTED", weights.in_nibbles), ["tensors", 1, "shape"], [12, 1 << 30]
    ),
    "more than 4096 inputs or outputs": lambda: single("ADD_N", *[0] * 4096),
    "operator 0: ADD needs a fused activation that is a ReLU": lambda: single(
        "ADD", 0, settings=options("Add", fusedActivationFunction=TANH)
    ),
    "MAX_POOL_2D needs a window, strides and dilations from 1": lambda: single("MAX_POOL_2D"),
    "RELU needs a result of the type": lambda: single("RELU", dtype="bool"),
    "lacks the number num_classes": lambda: detection.detector(num_classes="five"),
    "from 1 to 2000 detections": lambda: detection.detector(max_detections=1 << 40),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(refusal, message):
    assert message in refusal(FAULTS[message]())


def test_an_index_out_of_range_fails_its_run_alone(tmp_path):
    model = Model()
    model.output(model.op("GATHER", [floats(5, 3), model.input(np.int32([0]))], options("Gather")))
    bad, good = make_calls(
        tmp_path, model.write(tmp_path), "cpu", *(("forward", [np.int32([i])]) for i in [5, 4])
    )
    assert "5 is not from 0 to 4" in bad[1]
    np.testing.assert_array_equal(good[1][0], floats(5, 3)[4:])


def test_a_truncated_or_foreign_file_is_refused(refusal, tmp_path):
    path = per_channel().write(tmp_path)
    content = path.read_bytes()
    for size in [8, 20, *range(40, len(content), len(content) // 8), len(content) - 8]:
        path.write_bytes(content[:size])
        assert "truncated" in refusal(path), size
    path.write_bytes(b"not a model at all")
    assert "not a LiteRT model" in refusal(path)


def test_mutated_models_crash_nothing(program, tmp_path):
    """The seeds also start libFuzzer."""
    models = [
        *(
            operators.in_floats(*case[:3], case[4])
            for label, case in operators.CASES.items()
            if "-0-float" in label
        ),
        *(build() for build in programs.RECURRENT.values()),
        *[programs.two_signatures(), programs.any_size(), programs.branching(), programs.streaming()],
        *[
            programs.spectrum((2, 3, 8), [4, 8]),
            programs.unpooling(2),
            detection.selection(0.3),
            programs.integer_lstm(),
            programs.integer_svdf(),
            network(tmp_path, "int8"),
        ],
        *[detection.detector(max_detections=2), detection.detector(max_detections=2, use_regular_nms=True)],
        *[
            weights.layer("FULLY_CONNECTED", weights.in_blocks),
            weights.layer("CONV_2D", weights.pruned(np.int8, (2, 2))),
        ],
    ]
    seeds = tmp_path / "seeds"
    seeds.mkdir()
    for number, model in enumerate(models):
        model.write(tmp_path).rename(seeds / f"{number}.tflite")
    labelled = metadata.with_metadata(tmp_path, metadata.segmenter_metadata(), {"labels.txt": "a\nb"})
    labelled.rename(seeds / "labelled.tflite")
    done = program("fuzz_tflite")("-runs=100", *sorted(seeds.iterdir()), env={"TMPDIR": str(tmp_path)})
    assert done.stdout == f"{(len(models) + 1) * 101} inputs\n"
