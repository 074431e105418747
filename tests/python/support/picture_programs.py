"""Programs that show what `classify` and `detect` give a model, and pictures for them."""

import io
import json
from importlib import metadata

import numpy as np
from PIL import Image
from programs import Method, export, module

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
AS_BYTES = ["--mean", 0, "--std", 1, "--range", 255]
SHAPES = {
    "last": ((1, 12, 16, 3), "float32"),
    "bytes": ((1, 12, 16, 3), "uint8"),
    "signed": ((1, 12, 16, 3), "int8"),
    "grey": ((1, 1, 12, 16), "float32"),
    "grey_last": ((1, 12, 16, 1), "float32"),
    "half": ((1, 3, 12, 16), "float16"),
    "brain": ((1, 3, 12, 16), "bfloat16"),
    "unbatched": ((3, 12, 16), "float32"),
    "pair": ((2, 3, 12, 16), "float32"),
    "wide": ((1, 3, 4, 300), "float32"),
    "video": ((1, 5, 12, 16), "float32"),
}


def echoes():
    """Each method's classes are the elements of its input, but for those that give constants."""
    import torch

    def constant(values):
        return module(lambda x: values + 0 * x.sum()), (torch.zeros(1, 3, 4, 4),)

    sizes = {axis: torch.export.Dim(f"size{axis}", min=2, max=1024) for axis in [2, 3]}
    echo = module(lambda x: x.reshape(x.shape[0] if x.dim() == 4 else 1, -1))
    return {
        "forward": Method(echo, (torch.zeros(1, 3, 16, 24),), ((sizes,),)),
        **{
            name: (echo, (torch.zeros(shape, dtype=getattr(torch, t)),))
            for name, (shape, t) in SHAPES.items()
        },
        "three": constant(torch.tensor([[2.0, 1.0, -1.0]])),
        "shares": constant(torch.tensor([[0.2, 0.7, 0.1]])),
        "one": constant(torch.tensor([[2.0]])),
        "background": constant(-torch.arange(1001.0)[None]),
        "nan": constant(torch.tensor([[0, torch.nan]])),
    }


def echo():
    return export("echoes", echoes) / "model.pte"


def classified(lapilli, *words, **options):
    return json.loads(lapilli("classify", *words, "--json", "--device", "cpu", **options).stdout)


def elements(lapilli, model, picture, *words):
    """The outputs of a model, in their own order."""
    [classes] = classified(lapilli, model, picture, "--activation", "none", "--top", 10**8, *words)
    return np.array([each["score"] for each in sorted(classes, key=lambda each: each["index"])])


def pixels(lapilli, picture, size, *words):
    """The picture as a model gets it at that size, in Pillow's layout."""
    values = elements(lapilli, echo(), picture, "--size", "{}x{}".format(*size), *AS_BYTES, *words)
    return values.reshape(3, size[1], size[0]).transpose(1, 2, 0)


def photograph(name):
    """One of scikit-learn's: "flower" or "china"."""
    return metadata.distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{name}.jpg")


def noise(mode="RGB", size=(48, 32)):
    """It differs in every corner and channel."""
    values = np.random.default_rng(0).integers(0, 256, (6, 9, 4), np.uint8)
    source = "CMYK" if mode == "CMYK" else "RGBA"
    return Image.frombytes(source, (9, 6), values.tobytes()).resize(size).convert(mode)


def saved(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def oriented(orientation):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    return exif
