"""Judges ONNX's own operator tests, in this process through the Python package."""

import contextlib
import os
import re

import lapilli
import numpy as np
import onnx
import onnxruntime
from harness import BUILD
from onnx.reference import ReferenceEvaluator

os.environ["LAPILLI_LIBRARY_DIR"] = str(BUILD / "lib")
onnxruntime.set_default_logger_severity(4)


def array_of(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def passed_as(array, dtype):
    """A type that the API lacks is passed in a wider one, and bfloat16 as float32."""
    if array.dtype == np.uint64 and array.size and array.max() >= 2**63:
        raise lapilli.ArgumentError("an int64 cannot hold this input")
    return array.astype(dtype.replace("bfloat16", "float32"))


def compare(case, found, expected):
    """As ONNX's own runner does, which allows bfloat16 one step."""
    assert found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}"
    if expected.dtype.kind in "biuf" and expected.dtype.name in lapilli._program.DTYPES:
        assert found.dtype == expected.dtype or expected.dtype.name == "bfloat16"
    if found.dtype.kind != "f":
        np.testing.assert_array_equal(found.astype(object), expected.astype(found.dtype).astype(object))
        return
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(found.astype(np.float64), expected.astype(np.float64), rtol, case.atol)


def lacks_an_operator(message):
    """Other entries of the list are about a type or an attribute of an operator that is claimed."""
    names = message.partition("lacks: ")[2].partition(";")[0].split(", ")
    return any(re.fullmatch(r"[\w.]+", name) for name in names)


def peers(case, inputs):
    """What onnxruntime and ONNX's reference implementation make of the test's own graph."""
    feeds = {port.name: array_of(x) for port, x in zip(case.model.graph.input, inputs, strict=True)}
    for start in [lambda model: onnxruntime.InferenceSession(model.SerializeToString()), ReferenceEvaluator]:
        with contextlib.suppress(Exception):  # neither has every operator
            yield start(case.model).run(None, feeds)


def difference(case, found, outputs):
    try:
        for one, expected in zip(found, outputs, strict=True):
            compare(case, one, array_of(expected))
    except AssertionError as error:
        return str(error)
    return None


def judge(case, path, device="cpu"):
    """Gives "passed", "unclaimed", "refused" or "wrong", and why. Or "disputed", where a peer misses the
    test's expectation too, and gives our result."""
    path.write_bytes(case.model.SerializeToString())
    try:
        with lapilli.Program(path, device=device, threads=1) as program:
            for inputs, outputs in case.data_sets:
                declared = zip(inputs, program.methods["forward"], strict=True)
                found = program.run(*(passed_as(array_of(x), wanted.dtype) for x, wanted in declared))
                if why := difference(case, found, outputs):
                    agrees = any(not difference(case, found, theirs) for theirs in peers(case, inputs))
                    return "disputed" if agrees else "wrong", why
    except lapilli.Error as error:
        return "unclaimed" if lacks_an_operator(str(error)) else "refused", str(error)
    return "passed", ""
