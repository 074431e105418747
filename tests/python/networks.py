"""Whole networks to export: published ones, with real weights but for the MobileNets, and small random ones.

`published("mobilenet_v2", "xnnpack")` gives the folder of one, as programs.export does.
"""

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


def calibrated(model, images):
    """Gives a random network's batch norms parameters and statistics under which no layer's output fades."""
    import torch

    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, 0.5, 0.5)
    with torch.no_grad():
        model.train()(torch.cat([images, images.flip(1, 2), images.transpose(2, 3) / 2]))
    return model, (images,)


def mobilenet_v2():
    from torchvision import models

    return calibrated(models.mobilenet_v2(), picture())


def mobilenet_v3():
    from torchvision import models

    return calibrated(models.mobilenet_v3_large(), picture())


def resnet18():
    from safetensors.torch import load_file
    from torchvision import models

    model = models.resnet18()
    model.load_state_dict(load_file(download("timm/resnet18.a1_in1k") / "model.safetensors"))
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
