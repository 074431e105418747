"""The models that `lapilli verify` is tested on. To add one, add a row to ZOO.

Its per-operator cases and its prefix cases follow from `verify --prefixes`. To write them all as folders
that replay on a board with no Python:

    python tests/python/support/zoo.py FOLDER [NAME...]
"""

import subprocess
import sys
from pathlib import Path

import networks
from llama_programs import tiny_llama
from programs import cached, export, files

# Eleven types against seven matrices a layer, so that no two layers use the same kernel variants.
MIXED_TYPES = ["Q4_0", "Q8_0", "Q4_K", "F16", "Q5_1", "Q6_K", "IQ4_NL", "Q5_K", "Q4_1", "Q3_K", "F32"]


def write_llama(folder, types, quantizable):
    from tiny_models import QUANTIZABLE, tiny_model, write_byte_tokenizer

    model = tiny_model(**(QUANTIZABLE if quantizable else {}), max_position_embeddings=1100)
    model.write_gguf(folder / "model.gguf", types)
    write_byte_tokenizer(folder)


def llama(*types, quantizable=True):
    return [cached("zoo-llama", write_llama, types, quantizable) / "model.gguf"]


def write_family(folder, name):
    from families import family_model

    family_model(name).write_hugging_face(folder)


def family(name):
    return [cached("zoo-family", write_family, name)]


def program(folder):
    """With the inputs that PyTorch was given."""
    return [
        folder / "model.pte",
        *(word for path in files(folder / "forward", "input") for word in ["-i", path]),
    ]


def network(name, kind="vulkan", **options):
    return program(export(name, networks.NETWORKS[name], kind=kind, **options))


# Each row gives a model's arguments.
ZOO = {
    "llama-mixed": lambda: llama(*MIXED_TYPES),
    "llama-odd-sizes": lambda: llama("F32", quantizable=False),
    "llama-q4_0-q8-cache": lambda: [*llama("Q4_0"), "--kv-cache", "q8"],
    "llama-pte-vulkan": lambda: [tiny_llama("vulkan") / "model.pte"],
    "llama-pte-8da4w": lambda: [tiny_llama("xnnpack-8da4w") / "model.pte"],
    "gemma3": lambda: family("gemma3"),
    "lfm2": lambda: family("lfm2"),
    "phi4-mini": lambda: family("phi4-mini"),
    "qwen2": lambda: family("qwen2"),
    "mobilenet": lambda: network("mobilenet"),
    "mobilenet-int8": lambda: network("mobilenet", "xnnpack", quantize="int8"),
    "bert": lambda: network("small_bert"),
    "convnext": lambda: network("convnext"),
    "densenet": lambda: network("densenet"),
    "efficientnet": lambda: network("efficientnet"),
    "lstm": lambda: network("lstm"),
    "shufflenet": lambda: network("shufflenet"),
    "swin": lambda: network("swin"),
    "t5": lambda: network("t5", "portable"),
    "unet": lambda: network("unet"),
    "wav2vec2": lambda: network("wav2vec2"),
}

if __name__ == "__main__":
    from harness import BUILD

    for wanted in sys.argv[2:] or ZOO:
        saving = ["--device", "cpu", "--save", Path(sys.argv[1], wanted)]
        subprocess.run([BUILD / "bin" / "lapilli", "verify", *ZOO[wanted](), *saving], check=True)
