"""Trained networks on photographs, against the pipelines that their makers publish."""

import json
import shutil

import networks
import numpy as np
import published
import pytest
from picture_programs import classified, oriented, photograph
from PIL import Image, ImageOps
from programs import cached

pytestmark = pytest.mark.slow

PHOTOGRAPHS = [
    "chelsea.png",
    "coffee.png",
    "astronaut.png",
    "camera.png",
    "rocket.jpg",
    "motorcycle_left.png",
]


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    """The last is on its side, as a phone saves it."""
    paths = [
        *(published.photographs() / name for name in PHOTOGRAPHS),
        photograph("flower"),
        photograph("china"),
    ]
    turned = tmp_path_factory.mktemp("photographs") / "turned.jpg"
    Image.open(paths[0]).transpose(Image.ROTATE_90).save(turned, exif=oriented(6), progressive=True)
    return [*paths, turned]


def upright(path):
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def detected(lapilli, *words):
    return json.loads(lapilli("detect", *words, "--json", "--device", "cpu").stdout)


def assert_classes(found, logits):
    """The last picture is resized in the other order of passes, and so rounded otherwise."""
    for number, (classes, scores) in enumerate(zip(found, logits.softmax(1), strict=True), 1):
        assert classes[0]["index"] == scores.argmax()
        expected = scores[[each["index"] for each in classes]].tolist()
        assert [each["score"] for each in classes] == pytest.approx(
            expected, abs=1e-4 if number < len(found) else 0.02
        )


def write_onnx(folder, build, inputs, outputs):
    import torch

    model, example = build()
    sizes = {inputs[0]: {0: "batch", 2: "height", 3: "width"}}
    options = {"input_names": inputs, "output_names": outputs, "dynamic_axes": sizes, "dynamo": False}
    torch.onnx.export(model.eval(), example, folder / "model.onnx", **options)


def beside(folder, model, *files):
    (folder / model.name).symlink_to(model)
    for file in files:
        shutil.copy(file, folder)
    return folder / model.name


@pytest.mark.parametrize("form", ["pte", "onnx"])
def test_resnet18(lapilli, photographs, tmp_path, form):
    """Alone it gets torchvision's pipeline, and beside timm's settings it gets those."""
    import torch
    from torchvision.transforms import InterpolationMode, _presets

    if form == "pte":
        model, settings = networks.published("resnet18", "portable") / "model.pte", {}
    else:
        folder = cached("resnet18-onnx", write_onnx, networks.resnet18, ["x"], ["logits"])
        model = beside(
            tmp_path, folder / "model.onnx", networks.download("timm/resnet18.a1_in1k") / "config.json"
        )
        settings = {"resize_size": 235, "interpolation": InterpolationMode.BICUBIC}
    prepare = _presets.ImageClassification(crop_size=224, **settings)
    with torch.no_grad():
        logits = networks.resnet18()[0].eval()(torch.stack([prepare(upright(path)) for path in photographs]))
    assert_classes(classified(lapilli, model, *photographs), logits)


def resnet50():
    import torch
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return networks.first_output(model), (torch.zeros(1, 3, 224, 224),)


@pytest.mark.full
def test_resnet50_of_transformers(lapilli, download, photographs, tmp_path):
    import torch
    from transformers import ConvNextImageProcessorPil

    source = download("microsoft/resnet-50", "*config.json", "model.safetensors")
    folder = cached("resnet50-onnx", write_onnx, resnet50, ["pixel_values"], ["logits"])
    found = classified(
        lapilli, beside(tmp_path, folder / "model.onnx", *source.glob("*config.json")), *photographs
    )
    inputs = ConvNextImageProcessorPil.from_pretrained(source)(
        list(map(upright, photographs)), return_tensors="pt"
    )
    with torch.no_grad():
        assert_classes(found, resnet50()[0].eval()(inputs.pixel_values))
    assert found[1][0]["label"] == "espresso"


# What mediapipe 0.10.21's solutions.face_detection finds in the same pictures.
@pytest.mark.parametrize(
    ("name", "side", "score", "box"),
    [
        ("face_detection_short_range", 128, 0.9209, [44.32, 20.14, 67.96, 43.78]),
        ("face_detection_full_range_sparse", 192, 0.9108, [64.62, 24.97, 104.06, 64.4]),
    ],
)
def test_mediapipes_face_detectors(lapilli, tmp_path, name, side, score, box):
    image = Image.open(published.photographs() / "astronaut.png")
    image.resize((side, 512), Image.BILINEAR).resize((side, side), Image.BILINEAR).save(tmp_path / "face.png")
    [face] = detected(lapilli, published.mediapipe() / f"{name}.tflite", tmp_path / "face.png")
    assert face["score"] == pytest.approx(score, abs=1e-4)
    np.testing.assert_allclose(face["box"], box, atol=0.01)
