"""SmolLM2-135M, exported by the real export_llama in each of its ways, through the cache of programs.py.

A folder has model.pte and the tokenizer, and a quantized one the arrays of llama_programs.py for TEXT.
Run as a script, this fills the cache with the exports that are named, or with all. Each takes minutes.
"""

import json
import pathlib
import shutil
import sys

import numpy as np
from llama_programs import FLAGS, export_llama, quantized_logits
from programs import cached

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXPORTS = ["xnnpack-8da4w", "vulkan", "portable", "vulkan-8da4w"]
TEXT = "The volcano threw up small stones, which fell on the fields around it."


def snapshot():
    from huggingface_hub import snapshot_download

    return pathlib.Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))


def write_checkpoint(source, folder):
    from safetensors.torch import load_file
    from tiny_models import TinyModel

    config = json.loads((source / "config.json").read_text())
    weights = {name: tensor.float() for name, tensor in load_file(source / "model.safetensors").items()}
    return TinyModel(config, weights).write_meta(folder, hidden_dim=config["intermediate_size"])


def write_logits(source, config, folder):
    import torch
    from tiny_models import reference_logits
    from transformers import AutoModelForCausalLM, AutoTokenizer

    ids = AutoTokenizer.from_pretrained(source).encode(TEXT)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    np.save(folder / "ids.npy", ids)
    np.save(folder / "logits.npy", reference_logits(model, ids))
    np.save(folder / "quantized.npy", quantized_logits(config, ids))


def write_smollm2(folder, flags):
    source = snapshot()
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(source / name, folder)
    flags += ' --max_seq_length 2048 --max_context_length 2048 --metadata {"get_bos_id":1,"get_eos_ids":[2]}'
    checkpoint = write_checkpoint(source, folder / "checkpoint")
    config = export_llama(checkpoint, folder / "model.pte", flags)
    if "-qmode" in flags:
        write_logits(source, config, folder)
    shutil.rmtree(checkpoint)


def smollm2_program(name):
    return cached(f"smollm2-{name}", write_smollm2, FLAGS[name])


if __name__ == "__main__":
    for wanted in sys.argv[1:] or EXPORTS:
        print(wanted, smollm2_program(wanted), flush=True)
