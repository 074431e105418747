"""What .tflite and ONNX files say of their pictures: quantization, normalization, labels and sizes."""

import json
import zipfile

import numpy as np
import onnx
import published
import pytest
from flatbuffers import flexbuffers
from litert import LiteRT, Model, Quant, fields, schema
from mock_hub import REPO
from onnx_files import parse, write
from picture_programs import IMAGENET, classified, elements, noise
from test_hub import forms, hub  # noqa: F401


@pytest.fixture
def picture(tmp_path):
    noise(size=(8, 6)).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


VALUES = np.asarray(noise(size=(8, 6))).astype(float)


def quantized_echo(dtype, quant):
    model = Model()
    x = model.input(np.zeros((1, 6, 8, 3), dtype), quant)
    model.output(model.op("RESHAPE", [x, [1, -1]], dtype=dtype, quant=quant))
    return model


@pytest.mark.parametrize(
    ("dtype", "quant", "words", "codes"),
    [
        (np.uint8, Quant(1 / 128, 128), [], VALUES),
        (np.int8, Quant(1 / 255, -128), [], VALUES - 128),
        (np.int8, Quant(0.01865, -14), [], (VALUES / 255 - IMAGENET[0]) / IMAGENET[1] / 0.01865 - 14),
        (np.int8, Quant(1 / 128, 0), ["--mean", 100, "--std", 64], np.clip(VALUES * 2 - 200, -128, 127)),
    ],
)
def test_a_quantized_input(lapilli, picture, tmp_path, dtype, quant, words, codes):
    found = elements(lapilli, quantized_echo(dtype, quant).write(tmp_path), picture, *words)
    np.testing.assert_allclose(
        found, (codes.round().clip(max=np.iinfo(dtype).max).ravel() - quant.zero) * quant.scale, atol=1e-6
    )


def test_a_quantized_softmax_is_not_applied_twice(lapilli, picture, tmp_path):
    path = quantized_echo(np.uint8, Quant(1 / 256)).write(tmp_path)
    assert classified(lapilli, path, picture)[0][0]["score"] == VALUES.max() / 256


def test_metadata(lapilli, picture, tmp_path):
    """It is that of MediaPipe's segmenter: pixels from 0 to 1, and the labels in labels.txt."""
    root = schema.ModelT.InitFromPackedBuf(
        (published.mediapipe() / "selfie_segmentation.tflite").read_bytes()
    )
    model = quantized_echo(np.float32, None)
    metadata = model.buffer(root.buffers[root.metadata[0].buffer].data.tobytes())
    model.root.metadata = [fields(schema.MetadataT, name="TFLITE_METADATA", buffer=metadata)]
    with zipfile.ZipFile(path := model.write(tmp_path), "a") as archive:
        archive.writestr("labels.txt", "".join(f"c{number}\n" for number in range(VALUES.size)) + "\n")
    np.testing.assert_allclose(elements(lapilli, path, picture), VALUES.ravel() / 255, atol=1e-6)
    assert classified(lapilli, path, picture)[0][0]["label"] == f"c{VALUES.argmax()}"
    np.testing.assert_allclose(
        elements(lapilli, path, picture, "--mean", 1, "--std", 2), (VALUES.ravel() - 1) / 2
    )


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_detection_post_processing(lapilli, picture, tmp_path, order):
    """Each pixel is an anchor, and its channels are the classes' scores."""
    rng, model = np.random.default_rng(0), Model()
    scores = model.op("RESHAPE", [model.input(np.float32(VALUES[None] / 127.5 - 1)), [1, 48, 3]])
    anchors = np.float32(np.c_[rng.uniform(0.3, 0.7, (48, 2)), rng.uniform(0.1, 0.3, (48, 2))])
    settings = {"max_detections": 40, "max_classes_per_detection": 1, "num_classes": 3}
    settings |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    settings |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    inputs, outputs = (
        [np.float32(rng.normal(size=(1, 48, 4))), scores, anchors],
        [model.tensor() for _ in order],
    )
    model.add("TFLite_Detection_PostProcess", inputs, outputs, bytes(flexbuffers.Dumps(settings)))
    model.output(*(outputs[place] for place in order))
    results = dict(zip(order, LiteRT(path := model.write(tmp_path)).run(*model.feeds)))
    count = int(results[3][0])
    boxes, classes, scores = (results[place][0, :count] for place in range(3))

    found = json.loads(lapilli("detect", path, picture, "--json", "--device", "cpu").stdout)
    assert 5 < count < 40 and [each["index"] for each in found] == list(classes)
    np.testing.assert_allclose([each["score"] for each in found], scores, atol=1e-6)
    np.testing.assert_allclose(
        [each["box"] for each in found], boxes[:, [1, 0, 3, 2]] * [8, 6, 8, 6], atol=1e-5
    )


def onnx_model(folder, signature, body, **metadata):
    model = parse(f"{signature} {{ {body} }}")
    onnx.helper.set_model_props(model, metadata)
    return write(folder, model)


def constants(folder, shape, values, **metadata):
    outputs = ", ".join(f"{value.split(' {')[0]} {name}" for name, value in values.items())
    body = " ".join(f"{name} = Constant<value = {value}>()" for name, value in values.items())
    return onnx_model(folder, f"({shape} x) => ({outputs})", body, **metadata)


ULTRALYTICS = {"author": "Ultralytics", "imgsz": "[96, 128]"}


@pytest.mark.parametrize(
    ("shape", "metadata", "note"),
    [
        ("n, 3, 299, 299", {}, "--size 299x299 --resize crop --crop 0.875 "),
        ("n, 3, h, w", {}, "--size 224x224 --resize crop --crop 0.875 "),
        ("n, h, w, 3", {}, "--size 224x224 --resize stretch "),
        ("n, h, w, 1", {}, "--size 224x224 --resize stretch "),
        ("n, 1, h, w", {}, "--size 224x224 --resize stretch "),
        ("n, c, h, w", {}, "--size 224x224 --resize crop "),
        ("3, h, w", {}, "--size 224x224 --resize crop "),
        ("1, 3, 48, w", {}, "--size 224x48 "),
        ("n, 3, h, w", ULTRALYTICS, "--size 128x96 --resize crop --crop 1 "),
    ],
)
def test_symbolic_sizes(lapilli, picture, tmp_path, shape, metadata, note):
    path = onnx_model(
        tmp_path, f"(float[{shape}] x) => (float[a, b] y)", "y = Flatten<axis=0>(x)", **metadata
    )
    assert note in lapilli("classify", path, picture, "--device", "cpu").stderr


@pytest.mark.parametrize(("metadata", "size"), [({}, "640x640"), (ULTRALYTICS, "128x96")])
def test_a_detector_with_symbolic_sizes(lapilli, picture, tmp_path, metadata, size):
    values = {"y": "float[1, 1, 6] {0.25, 0.25, 0.5, 0.75, 0.5, 1}"}
    path = constants(tmp_path, "float[n, 3, h, w]", values, names="{0: 'a', 1: 'b'}", **metadata)
    done = lapilli("detect", path, picture, "--device", "cpu")
    assert f"--size {size} --resize letterbox" in done.stderr and done.stdout.split()[-2:] == ["1", "b"]


def test_tensorflows_onnx_exports_count_classes_from_1(lapilli, picture, tmp_path):
    values = {
        "detection_boxes": "float[1, 2, 4] {0, 0.25, 0.5, 1, 0, 0, 1, 1}",
        "detection_classes": "float[1, 2] {1, 2}",
        "detection_scores": "float[1, 2] {1, 1}",
        "num_detections": "float[1] {1}",
    }
    path = constants(tmp_path, "uint8[n, h, w, 3]", values)
    (tmp_path / "labels.txt").write_text("person\nbicycle\n")
    done = lapilli("detect", path, picture, "--labels", tmp_path / "labels.txt", "--json", "--device", "cpu")
    assert json.loads(done.stdout) == [{"index": 1, "label": "person", "score": 1, "box": [2, 0, 8, 3]}]


def test_the_model_zoos_ssd_gets_imagenets_normalization(lapilli, picture, tmp_path):
    values = {
        "bboxes": "float[1, 1, 4] {0, 0, 1, 1}",
        "labels": "int64[1, 1] {1}",
        "scores": "float[1, 1] {1}",
    }
    done = lapilli("detect", constants(tmp_path, "float[1, 3, 9, 9]", values), picture, "--device", "cpu")
    assert "--layout ssd\n" in done.stderr and "--mean 123.675," in done.stderr


def test_detr(lapilli, picture, tmp_path):
    """Its boxes may overlap, and the last logit is for "no object"."""
    logits = np.array([[1, 3, 0], [0, 2, 1], [0, 0, 9]])
    values = {
        "logits": "float[1, 3, 3] {" + ", ".join(map(str, logits.ravel())) + "}",
        "pred_boxes": "float[1, 3, 4] {" + ", ".join(["0.5, 0.5, 0.25, 0.5"] * 3) + "}",
    }
    done = lapilli(
        "detect", constants(tmp_path, "float[1, 3, 9, 9]", values), picture, "--json", "--device", "cpu"
    )
    scores = np.exp(logits[:2, 1]) / np.exp(logits[:2]).sum(1)
    expected = [
        {"index": 1, "label": None, "score": pytest.approx(s), "box": [3, 1.5, 5, 4.5]} for s in scores
    ]
    assert json.loads(done.stdout) == expected


def test_a_download_brings_the_settings_above_its_folder(lapilli, hub, picture, tmp_path):  # noqa: F811
    path = constants(tmp_path, "float[1, 3, 9, 9]", {"y": "float[1, 2] {1, 2}"})
    hub.files = {"onnx/model.onnx": path.read_bytes(), "config.json": b'{"id2label": {"0": "a", "1": "b"}}'}
    hub.files["preprocessor_config.json"] = b'{"size": 9, "image_mean": 0.2, "image_std": 0.4}'
    done = lapilli("classify", f"hf:{REPO}/onnx/model.onnx", picture, "--device", "cpu")
    assert done.stdout.split()[:3] == ["0.731", "1", "b"] and "--mean 51,51,51 --std 102," in done.stderr
    assert "name a .onnx" in lapilli("classify", f"hf:{REPO}", picture, status=2).stderr
