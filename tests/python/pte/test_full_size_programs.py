"""ExecuTorch's Vulkan tutorials at their real size: random weights of the Llama 3.2 1B shape.

    LAPILLI_FULL=1 pytest -s tests/python/pte/test_full_size_programs.py

Exporting takes 16 GB of memory, and the cached programs take 8 GB of disk.
"""

import json
import shutil

import numpy as np
import pytest
from engine import Engine, distance
from programs import cached

pytestmark = pytest.mark.huge

SHAPE = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
SHAPE |= {"num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": True}
FLOATS = "--disable_dynamic_shape --vulkan -kv --use_sdpa_with_kv_cache -d fp32"
FOUR_BITS = "--vulkan -kv --use_sdpa_with_kv_cache -d fp32 -qmode 8da4w -G 64"
FOUR_BITS += " --max_seq_length 2048 --max_context_length 2048"
TOKENS = 8


def write_checkpoint(folder):
    """It is f32, so that the exporter maps it and makes one copy less."""
    import tiny_models

    model = tiny_models.tiny_model(sharpness=1, rope_theta=500000.0, **SHAPE)
    model.write_meta(folder / "checkpoint", hidden_dim=SHAPE["intermediate_size"])
    tiny_models.write_byte_tokenizer(folder)
    np.save(folder / "ids.npy", model.ids(TOKENS))
    return model


def write_floats(folder):
    """Saves the logits of transformers after each id."""
    from llama_programs import export_llama

    model = write_checkpoint(folder)
    np.save(folder / "logits.npy", model.logits(model.ids(TOKENS)))
    del model
    export_llama(folder / "checkpoint", folder / "model.pte", FLOATS)
    shutil.rmtree(folder / "checkpoint")


def write_four_bits(folder):
    """Saves the logits after the last id, from the exporter's own model, since quantizing takes minutes."""
    import torch
    from executorch.examples.models.llama import export_llama_lib as exporter
    from llama_programs import export_llama

    ids, prepare = write_checkpoint(folder).ids(TOKENS), exporter._prepare_for_llama_export

    def prepare_and_run(config):
        builder = prepare(config)
        with torch.no_grad():
            np.save(
                folder / "logits.npy", builder.model(torch.tensor([ids]), {"input_pos": torch.tensor([0])})
            )
        for name, buffer in builder.model.named_buffers():
            if name.endswith("_cache"):
                buffer.zero_()
        return builder

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exporter, "_prepare_for_llama_export", prepare_and_run)
        export_llama(folder / "checkpoint", folder / "model.pte", FOUR_BITS)
    shutil.rmtree(folder / "checkpoint")


@pytest.fixture(scope="module")
def floats():
    return cached("llama-1b-fp32", write_floats)


@pytest.fixture(scope="module")
def four_bits():
    return cached("llama-1b-8da4w", write_four_bits)


def logits_after(program, folder, rows, tmp_path):
    engine = Engine(program("logits"), "cpu", "default", tmp_path)
    logits, _ = engine.run(folder, np.load(folder / "ids.npy"), f"feed:{TOKENS}:{rows}")
    return logits.reshape(rows, -1)


def test_floats_match_transformers(program, floats, tmp_path):
    assert distance(logits_after(program, floats, TOKENS, tmp_path), np.load(floats / "logits.npy")) < 1e-2


def test_four_bits_match_the_quantized_model(program, four_bits, floats, tmp_path):
    """They are closer to it than quantizing left it to the original."""
    expected, exact = np.load(four_bits / "logits.npy"), np.load(floats / "logits.npy")[-1:]
    error, noise = (
        distance(logits_after(program, four_bits, 1, tmp_path), expected),
        distance(expected, exact),
    )
    print(f"relative L2 {error:.3f}, and quantizing {noise:.3f}")
    assert error < noise / 4


@pytest.mark.parametrize("name", ["floats", "four_bits"])
def test_one_vulkan_partition_within_the_binding_limit(lapilli, request, name):
    done = lapilli("plan", request.getfixturevalue(name), "--limits", "adreno-740", "--strict", "--json")
    plan = json.loads(done.stdout)
    assert plan["partitions"] == 1
    assert plan["largest_binding_bytes"] <= 128 << 20
