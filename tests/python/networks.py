"""Whole networks to export: published ones with their real weights, and small ones with random weights.

`published("mobilenet_v2", "xnnpack")` gives the folder of one, as programs.export does.
"""

import re
from pathlib import Path

import pytest
from programs import export


def download(repo):
    """The folder with a model's configuration and weights."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(repo, "config.json")
        return Path(hf_hub_download(repo, "model.safetensors")).parent
    except OSError as error:
        pytest.skip(f"cannot download {repo}: {error}")


def picture():
    """scikit-learn's photograph of a flower, prepared as for ImageNet."""
    import torch
    from sklearn.datasets import load_sample_image
    from torchvision.transforms import functional

    image = torch.tensor(load_sample_image("flower.jpg")).permute(2, 0, 1) / 255
    image = functional.center_crop(functional.resize(image, 256), 224)
    return functional.normalize(image, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None].contiguous()


def timm_weights(repo):
    from safetensors.torch import load_file

    return load_file(f"{download(repo)}/model.safetensors")


def load_mobilenet(model, repo):
    """timm and torchvision have the same layers in the same order, under other names."""
    weights = timm_weights(repo)
    separable = ["conv_dw", "bn1", "se.conv_reduce", "se.conv_expand", "conv_pw", "bn2"]
    inverted = ["conv_pw", "bn1", "conv_dw", "bn2", "se.conv_reduce", "se.conv_expand", "conv_pwl", "bn3"]
    layers = ["conv_stem", "bn1"]
    for block in sorted({found[0] for name in weights if (found := re.match(r"blocks\.\d\.\d", name))}):
        parts = inverted if f"{block}.conv_pwl.weight" in weights else separable
        layers += [f"{block}.{part}" for part in [*parts, "conv"]]
        if f"{block}.conv.weight" in weights:
            layers.append(layers.pop(layers.index(f"{block}.bn1")))
    layers = [name for name in [*layers, "conv_head", "bn2", "classifier"] if f"{name}.weight" in weights]
    for name, layer in zip(
        layers, [each for each in model.modules() if hasattr(each, "weight")], strict=True
    ):
        state = layer.state_dict()
        layer.load_state_dict({key: weights[f"{name}.{key}"].view_as(state[key]) for key in state})
    return model


def mobilenet_v2():
    from torchvision import models

    return load_mobilenet(models.mobilenet_v2(), "timm/mobilenetv2_100.ra_in1k"), (picture(),)


def mobilenet_v3():
    from torch import nn
    from torchvision import models

    model = models.mobilenet_v3_large(norm_layer=nn.BatchNorm2d)
    return load_mobilenet(model, "timm/mobilenetv3_large_100.ra_in1k"), (picture(),)


def resnet18():
    from torchvision import models

    model = models.resnet18()
    model.load_state_dict(timm_weights("timm/resnet18.a1_in1k"))
    return model, (picture(),)


def first_output(model):
    """A transformers model as a module of tensors."""
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(*inputs)[0]

    return FirstOutput()


def vit():
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained(download("google/vit-base-patch16-224"))
    return first_output(model), (picture(),)


def padded_tokens(vocabulary):
    """Two sentences from all over the vocabulary, the second shorter, and their mask."""
    import torch

    mask = (torch.arange(32) < torch.tensor([[32], [19]])).long()
    return torch.randint(vocabulary, (2, 32)) * mask, mask


def bert():
    from transformers import BertModel

    model = BertModel.from_pretrained(download("sentence-transformers/all-MiniLM-L6-v2"))
    return first_output(model), padded_tokens(model.config.vocab_size)


def whisper():
    """The encoder, on the spectrogram of a rising tone in noise."""
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    seconds = torch.arange(10 * 16000) / 16000
    sound = 0.3 * torch.sin(600 * seconds * (1 + seconds)) + 0.02 * torch.randn_like(seconds)
    features = WhisperFeatureExtractor()(
        sound.numpy(), sampling_rate=16000, return_tensors="pt"
    ).input_features
    return first_output(WhisperModel.from_pretrained(download("openai/whisper-tiny")).encoder), (features,)


PUBLISHED = {build.__name__: build for build in [mobilenet_v2, mobilenet_v3, resnet18, vit, bert, whisper]}


def published(name, kind):
    return export(name, PUBLISHED[name], kind=kind)
