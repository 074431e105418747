"""One tiny Llama, exported by the real export_llama in several ways, through the cache of programs.py.

    folder = tiny_llama("vulkan")

A folder has model.pte, a byte tokenizer, and these arrays:

    ids.npy        CONTEXT random tokens
    logits.npy     what transformers computes after each of them
    greedy.npy     the tokens with which transformers continues the first PROMPT of them
    quantized.npy  for a quantized export, the first logits of ExecuTorch's quantized model, run eagerly

Run as a script, it fills the cache with the exports that are named, or with all, and prints their folders.
"""

import shutil
import sys

import numpy as np
from programs import cached, hasten_exporter

CONTEXT, CHUNK, PROMPT, GREEDY, QUANTIZED = 320, 32, 9, 16, 48
SHAPE = {"hidden_size": 128, "intermediate_size": 192, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE |= {"vocab_size": 336}  # the Vulkan exporter fails on a quantized matrix with 331 rows
CUSTOM = "-kv --use_sdpa_with_kv_cache -d fp32"
FLAGS = {
    "portable": CUSTOM,
    "vulkan": f"{CUSTOM} --disable_dynamic_shape --vulkan",
    "vulkan-8da4w": f"{CUSTOM} --vulkan -qmode 8da4w -G 64",
    "xnnpack-8da4w": f"{CUSTOM} -X --xnnpack-extended-ops -qmode 8da4w -G 32 -E 4,32",
    "vulkan-8da4w-fp16": f"{CUSTOM} --vulkan -qmode 8da4w -G 64 --vulkan-force-fp16",
    "vulkan-4w": f"{CUSTOM} --vulkan -qmode 4w -G 32",
    "xnnpack-4w": f"{CUSTOM} -X -qmode 4w -G 32",
    "xnnpack": f"{CUSTOM} -X --xnnpack-extended-ops",
    "plain-cache": "-kv -d fp32",
    "no-cache": "-d fp32",
    "no-cache-static": "-d fp32 --disable_dynamic_shape",
    "full-logits": f"{CUSTOM} --generate_full_logits",
    "int8-cache": f"{CUSTOM} -X --xnnpack-extended-ops -qmode 8da4w -G 32 --quantize_kv_cache",
}


def export_llama(checkpoint, program, flags):
    """Exports a Meta checkpoint folder, and gives the exporter's configuration."""
    from executorch.examples.models.llama import export_llama_lib as exporter

    hasten_exporter()
    sys.setrecursionlimit(4096)  # as the exporter's own command does
    files = ["-c", checkpoint / "consolidated.00.pth", "-p", checkpoint / "params.json", "-n", program]
    arguments = exporter.build_args_parser().parse_args([*map(str, files), *flags.split()])
    exporter.export_llama(arguments)
    return exporter.LlmConfig.from_args(arguments)


def quantized_logits(config, ids):
    import torch
    from executorch.examples.models.llama import export_llama_lib as exporter

    model = exporter._prepare_for_llama_export(config).model
    with torch.no_grad():
        rows = [model(torch.tensor([[id]]), {"input_pos": torch.tensor([at])}) for at, id in enumerate(ids)]
    return torch.cat(rows).numpy()


def write_tiny_llama(folder, flags):
    from tiny_models import reference_greedy, tiny_model, write_byte_tokenizer

    model = tiny_model(**SHAPE)
    ids = model.ids(CONTEXT)
    np.save(folder / "ids.npy", ids)
    np.save(folder / "logits.npy", model.logits(ids))
    np.save(folder / "greedy.npy", reference_greedy(model.reference, ids[:PROMPT], GREEDY))
    write_byte_tokenizer(folder)
    flags += f" --max_seq_length {CHUNK} --max_context_length {CONTEXT}"
    flags += ' --metadata {"get_bos_id":256,"get_eos_ids":[257,300]}'
    checkpoint = model.write_meta(folder / "checkpoint", hidden_dim=SHAPE["intermediate_size"])
    config = export_llama(checkpoint, folder / "model.pte", flags)
    if "-qmode" in flags:
        np.save(folder / "quantized.npy", quantized_logits(config, ids[:QUANTIZED]))
    shutil.rmtree(checkpoint)


def tiny_llama(name):
    return cached(f"llama-{name}", write_tiny_llama, FLAGS[name])


if __name__ == "__main__":
    for wanted in sys.argv[1:] or FLAGS:
        print(wanted, tiny_llama(wanted), flush=True)
