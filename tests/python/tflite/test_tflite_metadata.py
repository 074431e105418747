"""What a file says of its inputs and outputs."""

import zipfile

import numpy as np
import published
import pytest
from litert import Model, Quant, fields, schema
from test_tflite_programs import two_signatures


@pytest.fixture
def annotations(program):
    return lambda path: [line.split("\t") for line in program("annotations")(path).stdout.split("\n")[:-1]]


def test_mediapipe_s_own_metadata(annotations):
    assert annotations(published.mediapipe() / "palm_detection_full.tflite") == [
        ["image", "0", "0", "0/255"],
        ["palm detection", "0", "0"],
        ["scores", "0", "0", "palm"],
    ]
    assert annotations(published.mediapipe() / "face_detection_short_range.tflite")[0][3:] == ["127.5/127.5"]


def test_a_signature_names_them_in_the_subgraph_s_order(annotations, tmp_path):
    assert [name for name, *_ in annotations(two_signatures().write(tmp_path))] == ["x", "shift", "y"]


def classifier():
    model = Model()
    x = model.input(np.zeros((1, 4), np.uint8), Quant(0.5, 128), name="pixels")
    model.output(model.op("QUANTIZE", [x], dtype="int8", quant=Quant(0.25, -3), name="scores"))
    return model


def test_their_names_and_quantization(annotations, tmp_path):
    assert annotations(classifier().write(tmp_path)) == [["pixels", "0.5", "128"], ["scores", "0.25", "-3"]]


def with_metadata(folder, metadata, files, compression=zipfile.ZIP_STORED):
    model = classifier()
    model.root.metadata = [fields(schema.MetadataT, name="TFLITE_METADATA", buffer=model.buffer(metadata))]
    with zipfile.ZipFile(model.write(folder), "a", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return folder / "model.tflite"


def segmenter_metadata():
    """It describes one input, and one output with the labels in labels.txt."""
    root = schema.ModelT.InitFromPackedBuf(
        (published.mediapipe() / "selfie_segmentation.tflite").read_bytes()
    )
    return root.buffers[root.metadata[0].buffer].data.tobytes()


@pytest.mark.parametrize("text", ["cat\n\ncafé au lait\n", "cat\r\n\r\ncafé au lait"])
def test_a_label_is_a_line(annotations, tmp_path, text):
    path = with_metadata(tmp_path, segmenter_metadata(), {"other.txt": "dog", "labels.txt": text})
    assert annotations(path)[1][3:] == ["cat", "", "café au lait"]


def test_a_model_opens_without_its_labels(annotations, tmp_path):
    for files, compression in [({}, zipfile.ZIP_STORED), ({"labels.txt": "cat"}, zipfile.ZIP_DEFLATED)]:
        assert annotations(with_metadata(tmp_path, segmenter_metadata(), files, compression))[1][3:] == []


def test_damaged_metadata_is_refused(program, tmp_path):
    path = with_metadata(tmp_path, segmenter_metadata()[:100], {})
    assert "its metadata is invalid" in program("annotations")(path, status=1).stdout
