"""Whole networks to export: published ones, with real weights but for the MobileNets, and small random ones.

`published("mobilenet_v2", "xnnpack")` gives the folder of one, as programs.export does.
"""

from pathlib import Path

from prerequisites import missing
from programs import export


def download(repo):
    """The folder with a model's configuration and weights."""
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(repo, "config.json")
        return Path(hf_hub_download(repo, "model.safetensors")).parent
    except OSError as error:
        missing(f"cannot download {repo}: {error}")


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


def noise(size):
    import torch

    return torch.randn(2, 3, size, size)


def mobilenet():
    from torchvision.models import MobileNetV2

    return calibrated(MobileNetV2(10, 0.25, [[1, 16, 1, 1], [6, 24, 2, 2]]), noise(32))


def convnext():
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    stages = [CNBlockConfig(12, 24, 1), CNBlockConfig(24, None, 1)]
    return ConvNeXt(stages, layer_scale=1, num_classes=10), (noise(32),)


def efficientnet():
    from torchvision.models.efficientnet import EfficientNet, FusedMBConvConfig, MBConvConfig

    stages = [FusedMBConvConfig(4, 3, 2, 8, 16, 1), MBConvConfig(6, 5, 2, 16, 24, 2)]
    return calibrated(EfficientNet(stages, 0, num_classes=10), noise(33))


def swin():
    from torchvision.models import SwinTransformer

    return SwinTransformer([4, 4], 16, [2, 1], [2, 4], [4, 4], num_classes=10), (noise(40),)


def densenet():
    from torchvision.models import DenseNet

    return calibrated(DenseNet(8, (3, 2), 16, num_classes=10), noise(48))


def shufflenet():
    from torchvision.models import ShuffleNetV2

    return calibrated(ShuffleNetV2([2, 2, 1], [8, 16, 32, 64, 64], 10), noise(96))


def unet():
    import torch
    from torch import nn

    def block(inputs, outputs):
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="reflect"),
            nn.GroupNorm(2, outputs),
            nn.SiLU(),
        )

    class Level(nn.Module):
        def __init__(self, width, inner, up):
            super().__init__()
            self.below = nn.Sequential(nn.MaxPool2d(2), block(width, 2 * width), inner, up)
            self.merge = block(3 * width, width)

        def forward(self, x):
            return self.merge(torch.cat([x, self.below(x)], 1))

    lowest = Level(16, nn.Identity(), nn.ConvTranspose2d(32, 32, 2, 2))
    top = Level(8, lowest, nn.Upsample(scale_factor=2, mode="bilinear"))
    return nn.Sequential(block(3, 8), top, nn.Conv2d(8, 2, 1)), (noise(24),)


def lstm():
    import torch

    return torch.nn.LSTM(6, 10, 2, batch_first=True, bidirectional=True), (torch.randn(2, 4, 6),)


def wav2vec2():
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    config = Wav2Vec2Config(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        intermediate_size=48,
        conv_dim=[16] * 7,
        num_conv_pos_embeddings=16,
        num_conv_pos_embedding_groups=4,
        initializer_range=0.2,
    )
    return first_output(Wav2Vec2ForCTC(config)), (torch.randn(1, 4000),)


def t5():
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=99, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4, use_cache=False)
    return first_output(T5ForConditionalGeneration(config)), (*padded_tokens(99), torch.randint(99, (2, 5)))


def small_bert():
    """Its embedding has more rows than a texture of many GPUs."""
    from transformers import BertConfig, BertModel

    config = BertConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=4,
        intermediate_size=48,
        initializer_range=0.2,
    )
    return first_output(BertModel(config)), padded_tokens(config.vocab_size)


SMALL = [mobilenet, convnext, efficientnet, swin, densenet, shufflenet, unet, lstm, wav2vec2, t5, small_bert]
NETWORKS = {
    build.__name__: build for build in [mobilenet_v2, mobilenet_v3, resnet18, vit, bert, whisper, *SMALL]
}


def published(name, kind):
    return export(name, NETWORKS[name], kind=kind)
