#!/usr/bin/env python3
"""Writes an F16 GGUF that has a published Llama model's shape and seeded random weights.

Speed and memory depend on the shape alone, so it stands in for weights that need a licence to download. It
has no vocabulary. `lapilli export` or llama-quantize turns it into other types.
"""

import argparse
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

VERSION, ALIGNMENT = 3, 32
UINT32, FLOAT32, STRING = 4, 6, 8  # the types of GGUF's values
F32, F16 = 0, 1  # the types of its tensors
DEVIATION = 0.02
CHUNK = 1 << 22  # weights made at a time


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int
    context: int
    rope_base: float
    tied: bool


SHAPES = {
    "smollm2-135m": Shape(30, 576, 1536, 9, 3, 49152, 8192, 100000.0, tied=True),
    "tinyllama-1.1b": Shape(22, 2048, 5632, 32, 4, 32000, 2048, 10000.0, tied=False),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 128256, 131072, 500000.0, tied=True),
    "llama-3.2-3b": Shape(28, 3072, 8192, 24, 8, 128256, 131072, 500000.0, tied=True),
    "llama-3.1-8b": Shape(32, 4096, 14336, 32, 8, 128256, 131072, 500000.0, tied=False),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    sizes: tuple[int, ...]  # in GGUF's order: a row's length first

    @property
    def is_norm(self) -> bool:
        return len(self.sizes) == 1

    @property
    def byte_count(self) -> int:
        return math.prod(self.sizes) * (4 if self.is_norm else 2)


def tensors_of(shape: Shape) -> list[Tensor]:
    width, keys = shape.width, shape.width // shape.heads * shape.kv_heads
    sizes = {"token_embd": (width, shape.vocabulary), "output_norm": (width,)}
    if not shape.tied:
        sizes["output"] = sizes["token_embd"]
    for layer in range(shape.layers):
        for names, size in [
            (["attn_norm", "ffn_norm"], (width,)),
            (["attn_q", "attn_output"], (width, width)),
            (["attn_k", "attn_v"], (width, keys)),
            (["ffn_gate", "ffn_up"], (width, shape.hidden)),
            (["ffn_down"], (shape.hidden, width)),
        ]:
            sizes |= {f"blk.{layer}.{name}": size for name in names}
    return [Tensor(f"{name}.weight", size) for name, size in sizes.items()]


def metadata_of(name: str, shape: Shape) -> dict[str, str | int | float]:
    return {
        "general.architecture": "llama",
        "general.name": f"{name} with random weights",
        "general.file_type": F16,
        "llama.block_count": shape.layers,
        "llama.context_length": shape.context,
        "llama.embedding_length": shape.width,
        "llama.feed_forward_length": shape.hidden,
        "llama.vocab_size": shape.vocabulary,
        "llama.attention.head_count": shape.heads,
        "llama.attention.head_count_kv": shape.kv_heads,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": shape.width // shape.heads,
        "llama.rope.freq_base": shape.rope_base,
        "tokenizer.ggml.model": "none",
    }


def packed_string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def packed_value(value: str | int | float) -> bytes:
    match value:
        case str():
            return struct.pack("<I", STRING) + packed_string(value)
        case int():
            return struct.pack("<II", UINT32, value)
        case float():
            return struct.pack("<If", FLOAT32, value)


def write_head(out: BinaryIO, metadata: dict[str, str | int | float], tensors: list[Tensor]) -> None:
    out.write(struct.pack("<4sIQQ", b"GGUF", VERSION, len(tensors), len(metadata)))
    for key, value in metadata.items():
        out.write(packed_string(key) + packed_value(value))
    offset = 0
    for tensor in tensors:
        rank, kind = len(tensor.sizes), F32 if tensor.is_norm else F16
        out.write(packed_string(tensor.name) + struct.pack(f"<I{rank}QIQ", rank, *tensor.sizes, kind, offset))
        offset += tensor.byte_count + -tensor.byte_count % ALIGNMENT


def write_weights(out: BinaryIO, tensor: Tensor, random: np.random.Generator) -> None:
    out.write(bytes(-out.tell() % ALIGNMENT))
    count = math.prod(tensor.sizes)
    if tensor.is_norm:
        out.write(np.ones(count, "<f4").tobytes())
        return
    for start in range(0, count, CHUNK):
        weights = random.standard_normal(min(CHUNK, count - start), np.float32) * DEVIATION
        out.write(weights.astype("<f2").tobytes())


def write_model(path: Path, name: str, shape: Shape) -> None:
    tensors, random = tensors_of(shape), np.random.default_rng(0)
    draft = path.with_name(f"{path.name}.incomplete")
    try:
        with draft.open("wb") as out:
            write_head(out, metadata_of(name, shape), tensors)
            for tensor in tensors:
                write_weights(out, tensor, random)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    options = parser.parse_args()
    try:
        write_model(options.output, options.shape, SHAPES[options.shape])
    except OSError as error:
        parser.exit(1, f"cannot write {options.output}: {error.strerror}\n")


if __name__ == "__main__":
    main()
