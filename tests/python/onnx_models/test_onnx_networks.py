"""Published models, and torchvision's from both of PyTorch's exporters, against onnxruntime."""

import warnings

import networks
import numpy as np
import pytest
from harness import costly
from onnx_files import check, execute, floats, plan, truth
from programs import cached
from published import rapidocr
from tokenizers import Tokenizer

pytestmark = pytest.mark.slow


def write_classifier(folder, name, exporter):
    import torch
    from torchvision import models

    torch.manual_seed(0)
    if name == "resnet18":
        model, inputs = networks.resnet18()
    else:
        model, inputs = networks.calibrated(models.get_model(name), networks.picture())
        for layer in model.modules():  # some heads start as zeros
            if isinstance(layer, torch.nn.Linear) and not layer.weight.any():
                layer.reset_parameters()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), inputs, folder / "model.onnx", verbose=False, **EXPORTERS[exporter])
    np.save(folder / "picture.npy", inputs[0])


# The current one writes its weights as external data.
EXPORTERS = {"dynamo": {}, "script": {"dynamo": False}, "script-11": {"dynamo": False, "opset_version": 11}}
OTHERS = ["mobilenet_v3_small", "efficientnet_b0", "squeezenet1_1", "shufflenet_v2_x0_5", "densenet121"]
OTHERS += ["regnet_x_400mf", "mnasnet0_5", "convnext_tiny", "swin_t", "vit_b_32"]


@pytest.mark.gpu_sample(name=["mobilenet_v2 script-11"])
@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v2 script-11",
        "resnet18 dynamo",
        *costly("mobilenet_v2 dynamo", "mobilenet_v3_small dynamo", "vit_b_32 dynamo"),
        *costly(*(f"{name} script" for name in OTHERS)),
    ],
)
def test_torchvision(name, device):
    folder = cached(f"onnx-{name.replace(' ', '-')}", write_classifier, *name.split())
    (scores,) = check(folder / "model.onnx", [np.load(folder / "picture.npy")], "--strict", device=device)
    assert scores.std() > 0.01


def writing(height, width):
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(picture).text((6, height / 2), "Lapilli 2027", "black", anchor="lm", font_size=28)
    return np.float32(picture).transpose(2, 0, 1)[None] / 127.5 - 1


@pytest.mark.gpu_sample(name=["cls"])
@pytest.mark.parametrize("name", ["det", "cls", "rec"])
def test_rapidocr(name, device):
    (path,) = rapidocr().glob(f"*_{name}_*.onnx")
    for height, width in {"det": [(96, 224), (160, 192)], "cls": [(48, 192)], "rec": [(48, 200), (48, 320)]}[
        name
    ]:
        pictures = np.concatenate([writing(height, width), floats(1, 3, height, width) / 4])
        (scores,) = check(path, [pictures], "--strict", device=device)
        assert scores[0].max() > 0.9  # it has found the text


@pytest.fixture(scope="module")
def minilm(download):
    """The folder of its models, and two sentences of which one is padded."""
    folder = download(
        "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(["Lapilli are small stones that a volcano throws out.", "It rains."])
    fields = ["ids", "attention_mask", "type_ids"]
    return folder / "onnx", [np.int64([getattr(row, field) for row in rows]) for field in fields]


def test_minilm(minilm, device):
    folder, inputs = minilm
    check(folder / "model.onnx", inputs, "--strict", device=device)
    found = plan(folder / "model.onnx", "--shape", "2x16", device=device)
    assert [node["op"] for node in found["nodes"]].count("linear") == 36


@pytest.mark.gpu_sample(device=[])
def test_minilm_with_dynamic_quantization(minilm, device):
    """A code that rounds the other way changes all that follows, so the float model is the truth for both."""
    folder, inputs = minilm
    (exact,), (theirs,) = (truth(folder / name, *inputs) for name in ["model.onnx", "model_quantized.onnx"])
    (ours,) = execute(folder / "model_quantized.onnx", inputs, "--strict", device=device)
    assert np.std(ours - exact) < 1.1 * np.std(theirs - exact)
    assert (
        plan(folder / "model_quantized.onnx")["weight_bytes"]
        < 1.15 * (folder / "model_quantized.onnx").stat().st_size
    )
