"""ExecuTorch's operators for language models, against its own kernels, run eagerly."""

import json

import numpy as np
import pytest
from programs import Method, check, export, files, module

POSITIONS, TOKENS, HEADS, CACHE_HEADS, SIZE = 12, 3, 4, 2, 8


def llama_operators():
    import torch
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    return torch.ops.llama


def position(tensor):
    import torch

    start = tensor[0].item()
    torch._check(start >= 0)
    torch._check(start <= POSITIONS - TOKENS)
    return start


def at_positions(function, *inputs):
    """Runs at the cache's start, middle and end."""
    import torch

    runs = [(torch.tensor([start]), *inputs) for start in [4, 0, POSITIONS - TOKENS]]
    return Method(module(function), runs[0], more_inputs=runs[1:])


def attention():
    import torch

    llama = llama_operators()

    def cached(start, query, key, value, keys, values):
        keys, values = keys.clone(), values.clone()
        llama.update_cache(key, keys, position(start))
        llama.update_cache(value, values, position(start))
        return llama.custom_sdpa(query, keys, values, position(start), None, 0.0, True, 0.5), keys

    def joined(start, query, key, value, keys, values):
        arguments = keys.clone(), values.clone(), position(start), TOKENS, None, 0.0, True
        return llama.sdpa_with_kv_cache(query, key, value, *arguments)

    def unordered(start, query, key, value, keys, values):
        return llama.custom_sdpa(query, keys, values, position(start), None, 0.0, False)

    def ring(query, key, value, keys, values, places, mask):
        keys = keys.clone()
        llama.update_cache_with_indices(key, keys, 0, places)
        return llama.custom_sdpa(query, keys, values, 0, mask, 0.0, False), keys

    def tensors(batch, tokens=TOKENS):
        rows = [(tokens, HEADS), *[(tokens, CACHE_HEADS)] * 2, *[(POSITIONS, CACHE_HEADS)] * 2]
        return [torch.randn(batch, count, heads, SIZE) for count, heads in rows]

    def quantized(start, query, keys, values, *grids):
        return llama.custom_quantized_sdpa(
            query, keys, values, position(start), None, 0.0, True, None, *grids
        )

    codes = [(x * 40).to(torch.int8) for x in tensors(1)]
    codes = [codes[0], *codes[3:]]
    grids = [grid for x in codes for grid in [x[..., :1] // 8, torch.rand(*x.shape[:3], 1) / 30]]
    mask = torch.randn(TOKENS, POSITIONS).masked_fill(torch.rand(TOKENS, POSITIONS) < 0.3, -torch.inf)
    return {
        "cached": at_positions(cached, *tensors(1)),
        "batched": at_positions(cached, *tensors(2)),
        "joined": at_positions(joined, *tensors(1)),
        "unordered": at_positions(unordered, *tensors(1)),
        "ring": (module(ring), (*tensors(2), torch.tensor([[11, 0, 1], [5, 3, 4]]), mask)),
        "unordered_decode": at_positions(unordered, *tensors(1, tokens=1)),
        "ring_decode": (module(ring), (*tensors(1, tokens=1), torch.tensor([[11]]), mask[:1].clone())),
        "quantized": at_positions(quantized, *codes, *grids),
        "hadamard": (module(lambda x: llama.fast_hadamard_transform(x)), (torch.randn(1, 128),)),
    }


def rotations():
    import torch
    from executorch.backends.vulkan import custom_ops_lib  # noqa: F401

    vulkan = torch.ops.et_vk
    query, key = torch.randn(1, TOKENS, HEADS, SIZE), torch.randn(1, TOKENS, CACHE_HEADS, SIZE)

    def tables(*shape):
        return torch.randn(shape), torch.randn(shape)

    def everything(query, key, adjacent, whole, part, x, table):
        return (
            vulkan.apply_rotary_emb(query, key, *adjacent),
            vulkan.apply_rotary_emb_hf(query, key, *whole, 5),
            vulkan.apply_rotary_emb_hf(query, key, *part, 0),
            vulkan.apply_rotary_emb_interleaved(x, table),
            vulkan.rms_norm(x, table[0], 1e-3),
        )

    inputs = query, key, tables(TOKENS, SIZE // 2), tables(POSITIONS, SIZE), tables(POSITIONS, SIZE - 2)
    return module(everything), (*inputs, torch.randn(2, TOKENS, SIZE), torch.randn(TOKENS, SIZE))


@pytest.mark.gpu_sample(device=[])
def test_attention(lapilli, device):
    check(lapilli, export("llama-attention", attention), "--device", device, "--strict")


@pytest.mark.parametrize("method", ["unordered_decode", "ring_decode"])
def test_one_token_under_another_mask_takes_fused_attention(lapilli, method):
    path = export("llama-attention", attention) / "model.pte"
    plan = json.loads(lapilli("plan", path, "--method", method, "--device", "cpu", "--json").stdout)
    operators = {node["op"] for node in plan["nodes"]}
    assert "attention" in operators and not operators & {"matmul", "softmax"}


def test_rotations(lapilli, device):
    check(lapilli, export("llama-rotations", rotations, kind="vulkan"), "--device", device, "--strict")


@pytest.mark.parametrize("start", [-1, POSITIONS - TOKENS + 1, 1 << 30])
@pytest.mark.parametrize("method", ["cached", "batched"])
def test_a_position_outside_the_cache_is_refused(lapilli, tmp_path, method, start):
    folder = export("llama-attention", attention)
    np.save(tmp_path / "start.npy", np.array([start]))
    inputs = [tmp_path / "start.npy", *files(folder / method, "input")[1:]]
    options = ["--method", method, "-o", tmp_path, *(word for path in inputs for word in ["-i", path])]
    assert "fit the KV cache" in lapilli("exec", folder / "model.pte", *options, status=1).stderr
