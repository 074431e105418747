"""ExecuTorch's Vulkan tutorials at their real size: random weights of the Llama 3.2 1B shape.

    LAPILLI_FULL=1 pytest -s tests/python/test_full_size_programs.py

Exporting takes 16 GB of memory, and the cached programs take 8 GB of disk.
"""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from programs import cached

pytestmark = pytest.mark.full

SHAPE = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
SHAPE |= {"num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": True}
FLOATS = "--disable_dynamic_shape --vulkan -kv --use_sdpa_with_kv_cache -d fp32"
FOUR_BITS = "--vulkan -kv --use_sdpa_with_kv_cache -d fp32 -qmode 8da4w -G 64"
FOUR_BITS += " --max_seq_length 2048 --max_context_length 2048"
TOKENS = 8


def write_checkpoint(folder, rounded):
    """Also saves some ids, and the logits after each."""
    import tiny_models
    import torch
    from torchao import quantization as ao

    model = tiny_models.tiny_model(dtype=torch.bfloat16, sharpness=1, rope_theta=500000.0, **SHAPE)
    model.write_meta(folder / "checkpoint", hidden_dim=SHAPE["intermediate_size"])
    if rounded:
        config = ao.IntxWeightOnlyConfig(
            torch.int4, ao.PerGroup(64), intx_choose_qparams_algorithm="hqq_scale_only"
        )
        ao.quantize_(model.reference, config)
    np.save(folder / "ids.npy", model.ids(TOKENS))
    np.save(folder / "logits.npy", model.logits(model.ids(TOKENS)))
    tiny_models.write_byte_tokenizer(folder)


def write_llama(folder, flags):
    write_checkpoint(folder, "-qmode" in flags)
    checkpoint = folder / "checkpoint"
    command = [sys.executable, "-m", "executorch.examples.models.llama.export_llama", *flags.split()]
    command += ["-c", checkpoint / "consolidated.00.pth", "-p", checkpoint / "params.json"]
    subprocess.run([*command, "-n", folder / "model.pte"], check=True)
    shutil.rmtree(checkpoint)


@pytest.fixture(scope="module")
def floats():
    return cached("llama-1b-fp32", write_llama, FLOATS)


@pytest.fixture(scope="module")
def four_bits():
    return cached("llama-1b-8da4w", write_llama, FOUR_BITS)
