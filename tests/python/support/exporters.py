"""Programs from other releases of ExecuTorch, each of which gets a Python environment in the cache.

    folders = exported_by("1.0.1", "encoder-xnnpack", "llama-vulkan")

That runs this file in the release's environment, where it exports the programs through programs.py.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import llama_programs
import numpy as np
import programs
from programs import Method, module

# The wheels ask for Core ML's tools and much else, so they are installed alone, beside what exporting needs.
RELEASES = {
    "0.7.0": ["torch==2.8.0", "torchao==0.12.0"],
    "1.0.1": ["torch==2.9.1", "torchao==0.14.0"],
    "1.6.0": ["torch==2.15.0", "torchao==0.18.0"],
}
NEEDED = "flatbuffers hydra-core numpy pandas pytest ruamel.yaml sentencepiece tabulate tiktoken tokenizers"
LLAMAS = ["portable", "vulkan", "vulkan-8da4w", "xnnpack-8da4w"]


def convolutional():
    import torch
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
            self.block = nn.Sequential(
                nn.Conv2d(8, 16, 1),
                nn.ReLU6(),
                nn.Conv2d(16, 16, 3, 1, 1, groups=16),
                nn.Hardswish(),
                nn.Conv2d(16, 8, 1),
            )
            self.up = nn.Sequential(
                nn.ConvTranspose2d(8, 4, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear"), nn.AvgPool2d(2)
            )
            self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))

        def forward(self, x):
            x = self.stem(x)
            x = x + self.block(x)
            return self.head(x), self.up(x)

    network = Network()
    network(torch.randn(4, 3, 24, 24) * 2 + 1)  # moves the batch norm's statistics
    return network, (torch.randn(1, 3, 24, 24),)


def encoder():
    import torch
    from torch import nn

    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 16), layer), (torch.randint(50, (1, 7)),)


def arithmetic():
    import torch

    def mix(x, y):
        joined = torch.cat([x * y, torch.sigmoid(x) - 2, x.permute(0, 2, 1).reshape(x.shape)], 1)
        return joined[:, 1:-1].softmax(-1), joined.mean(-1, keepdim=True), torch.where(x > y, x, y / 3).tanh()

    return module(mix), (torch.randn(2, 4, 6), torch.randn(6))


def dynamic():
    import torch

    rows = torch.export.Dim("rows", min=2, max=16)
    network = torch.nn.Sequential(torch.nn.Linear(8, 12), torch.nn.ReLU(), torch.nn.Linear(12, 4))
    return Method(network, (torch.randn(16, 8),), [{0: rows}], [(torch.randn(3, 8),)])


def tanh_gelu():
    import torch

    return torch.nn.GELU("tanh"), (torch.linspace(-4, 4, 50),)


SMALL = {build.__name__: build for build in [convolutional, encoder, arithmetic, dynamic]}


def write_checkpoint(folder):
    from tiny_models import tiny_model

    model = tiny_model(**llama_programs.SHAPE)
    ids = model.ids(llama_programs.QUANTIZED)
    np.save(folder / "ids.npy", ids)
    np.save(folder / "logits.npy", model.logits(ids))
    model.write_meta(folder / "checkpoint", hidden_dim=llama_programs.SHAPE["intermediate_size"])


def write_llama(folder, source, flags):
    """logits.npy is from transformers, or for a quantized export from ExecuTorch's model, run eagerly."""
    for name in ["ids.npy", "logits.npy"]:
        shutil.copy(source / name, folder)
    config = llama_programs.export_llama(source / "checkpoint", folder / "model.pte", flags)
    if "-qmode" in flags:
        np.save(folder / "logits.npy", llama_programs.quantized_logits(config, np.load(source / "ids.npy")))


def export(name, source):
    program, kind = name.split("-", 1)
    if program == "llama":
        return programs.cached(name, write_llama, source, llama_programs.FLAGS[kind])
    return programs.export(program, {**SMALL, "tanh_gelu": tanh_gelu}[program], kind=kind)


def python_of(release):
    home = programs.CACHE.parent / f"executorch-{release}"
    with programs.locked(home):
        if not (home / "installed").exists():
            venv.create(home, with_pip=True)
            install = [
                home / "bin/pip",
                "install",
                "--quiet",
                "--no-compile",
                "--no-cache-dir",
                "--no-warn-conflicts",
            ]
            subprocess.run([*install, *RELEASES[release], *NEEDED.split()], check=True)
            subprocess.run(
                [*install, "--no-deps", f"executorch=={release}", "pytorch-tokenizers"], check=True
            )
            (home / "installed").touch()
    return home / "bin/python"


def exported_by(release, *names):
    """The folders of programs such as "encoder-vulkan" and "llama-xnnpack-8da4w", by name."""
    source = programs.cached("checkpoint", write_checkpoint)
    python = python_of(release)
    command = [python, __file__, source, *names]
    environment = {
        **os.environ,
        "PATH": f"{python.parent}:{os.environ['PATH']}",
    }  # older releases look there for flatc
    lines = subprocess.run(
        command, check=True, env=environment, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()
    return dict(zip(names, map(Path, lines[-len(names) :])))


if __name__ == "__main__":
    folders = [export(name, Path(sys.argv[1])) for name in sys.argv[2:]]
    print("", *folders, sep="\n")
