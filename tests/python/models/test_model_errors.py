"""A model that cannot be run gets one sentence that names the cause, and exit status 1."""

import json
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from tiny_models import QUANTIZABLE, tiny_model

pytest.importorskip("gguf")
from model_files import (
    LLAMA3,
    edit_checkpoint,
    edit_gguf,
    edit_json,
    edit_safetensors,
    edit_safetensors_header,
    rezip,
)

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 269060552\n"
QUERY = "model.layers.0.self_attn.q_proj"


@pytest.fixture
def refused(lapilli):
    def check(path, *words):
        done = lapilli("plan", path, "--device", "cpu", status=1, timeout=60)
        assert done.stdout == ""
        assert len(done.stderr.splitlines()) == 1, done.stderr
        message = done.stderr.replace(str(path), path.name)  # the folder is named after the test
        for word in words:
            assert word in message

    return check


@pytest.fixture
def hugging_face(tmp_path):
    return tiny_model().write_hugging_face(tmp_path / "model", tokenizer=False)


@pytest.fixture
def meta(tmp_path):
    return tiny_model().write_meta(tmp_path / "model")


@pytest.fixture
def gguf_file(tmp_path):
    return tiny_model().write_gguf(tmp_path / "model" / "model.gguf")


@pytest.fixture
def legacy(tmp_path):
    return tiny_model().write_pytorch(tmp_path / "model", legacy=True)


@pytest.fixture(params=["model.safetensors", "consolidated.00.pth", "model.gguf", "pytorch_model.bin"])
def weights(request, tmp_path):
    writers = {"model.safetensors": "hugging_face", "consolidated.00.pth": "meta", "model.gguf": "gguf_file"}
    writers["pytorch_model.bin"] = "legacy"
    request.getfixturevalue(writers[request.param])
    return tmp_path / "model" / request.param


def test_truncated_download(refused, weights):
    size = weights.stat().st_size
    for kept in [size - 40, size // 2, 300, 20, 5]:
        os.truncate(weights, kept)
        refused(weights.parent, weights.name, "truncated")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (LFS_POINTER, "Git LFS pointer"),
        ("\n<!DOCTYPE html>\n<html><title>404</title></html>", "HTML page"),
        ("<html><head><title>502 Bad Gateway</title></head></html>", "HTML page"),
        ("", "empty"),
        ("Entry not found", " not "),
    ],
)
def test_failed_download(refused, weights, content, words):
    weights.write_text(content)
    refused(weights.parent, weights.name, words)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([], "holds no model weights"),
        (["config.json", "tokenizer.json"], "holds no model weights"),
        (["a-q4_0.gguf", "a-q8_0.gguf"], "several models"),
        (["pytorch_model.bin"], "config.json is missing"),
        (["pytorch_model-00001-of-00002.bin"], "pytorch_model.bin.index.json, the index"),
        (["adapter_config.json", "adapter_model.safetensors"], "adapter_config.json belongs to a LoRA"),
        (["adapter_model.bin"], "adapter_model.bin belongs to a LoRA"),
        (["model.safetensors"], "config.json is missing"),
        (["consolidated.00.pth"], "params.json is missing"),
        (["model-00001-of-00002.safetensors"], "model.safetensors.index.json, the index"),
        (["consolidated.00.pth", "consolidated.01.pth", "params.json"], "consolidated.01.pth"),
    ],
)
def test_folder_without_a_usable_model(refused, tmp_path, names, words):
    for name in names:
        (tmp_path / name).write_text("{}")
    refused(tmp_path, words)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"tjgg\3\0\0\0", "old GGML format"),
        (b"\x20\0\0\0ET12", "damaged"),
        (b"some notes", "is not a model"),
        (b"GGUF\1" + bytes(30), "GGUF version 1"),
        (b"GGUF\0\0\0\3" + bytes(30), "big-endian"),
        (b"GGUF\3\0\0\0" + b"\xff" * 30, "more than 65536 keys"),
    ],
)
def test_other_kinds_of_file(refused, tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    refused(tmp_path / "file", words)


def test_paths_that_are_no_files(refused, tmp_path):
    refused(tmp_path / "absent", "absent", "No such file")
    os.mkfifo(tmp_path / "pipe")
    refused(tmp_path / "pipe", "not a regular file")


@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_model.safetensors"])
def test_an_adapter_beside_the_weights(refused, lapilli, hugging_face, gguf_file, name):
    (hugging_face / name).write_text("{}")
    for path in [hugging_face, hugging_face / "model.safetensors"]:
        refused(path, name, "merge_and_unload()", "base model alone")
    lapilli("plan", gguf_file, "--device", "cpu")  # which is a whole model, wherever it lies


def test_a_big_endian_legacy_checkpoint(refused, legacy):
    path = legacy / "pytorch_model.bin"
    path.write_bytes(path.read_bytes().replace(b"little_endianq\x02\x88", b"little_endianq\x02\x89"))
    refused(legacy, "big-endian")


def test_missing_shard(refused, tmp_path):
    folder = tiny_model().write_hugging_face(tmp_path / "model", shards=3)
    (folder / "model-00002-of-00003.safetensors").unlink()
    refused(folder, "model-00002-of-00003.safetensors", "missing")


@pytest.mark.parametrize("outside", ["../model/model.safetensors", "{}/model.safetensors"])
def test_shard_outside_the_folder(refused, hugging_face, outside):
    index = hugging_face / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": outside.format(hugging_face)}}))
    refused(index, "not a plain file name")


@pytest.mark.parametrize("number", [1, 3])
def test_missing_gguf_part(refused, tmp_path, number):
    tiny_model().write_gguf(tmp_path / "model.gguf", parts=3)
    part = tmp_path / f"model-0000{number}-of-00003.gguf"
    part.rename(tmp_path / "renamed")
    refused(tmp_path, part.name, "missing")
    refused(tmp_path / "renamed", f"must end in -0000{number}-of-00003.gguf")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        ({"model_type": None, "architectures": ["GPT2Model"]}, "architecture 'GPT2Model'"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": -4}}, "factor must be a positive"),
        ({"rope_scaling": {"rope_type": "proportional"}}, "RoPE type 'proportional'"),
        ({"rope_scaling": {"type": "dynamic", "factor": 4}}, "RoPE type 'dynamic'"),
        ({"rope_parameters": {"rope_type": "longrope"}}, "RoPE type 'longrope'"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ({"rope_scaling": {"rope_type": "llama3", **LLAMA3, "factor": 0}}, "factor must be a positive"),
        ({"rope_scaling": LLAMA3}, "names no rope_type"),
        ({"rope_scaling": "llama3"}, "rope_scaling must be an object"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"mlp_bias": "yes"}, "mlp_bias must be true or false"),
        ({"is_causal": False}, "is_causal is false"),
        ({"attention_chunk_size": 8}, "attention_chunk_size"),
        ({"per_layer_config": {"1": {"rms_norm_eps": 0.1}}}, "per_layer_config"),
        ({"transformers_weights": "other.safetensors"}, "the weights are in other.safetensors"),
        ({"hidden_act": "gelu"}, "activation 'gelu'"),
        ({"sliding_window": 16}, "sliding_window"),
        ({"num_local_experts": 8}, "num_local_experts"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantization_config"),
        (
            {"intermediate_size": 200},
            "gate_proj.weight' has shape [203, 72], but config.json implies [200, 72]",
        ),
        (
            {"num_key_value_heads": None},
            "k_proj.weight' has shape [24, 72], but config.json implies [72, 72]",
        ),
        ({"vocab_size": 332}, "[331, 72], but config.json implies [332, 72]"),
        ({"num_hidden_layers": 3}, "'model.layers.2.input_layernorm.weight' is missing"),
        ({"num_hidden_layers": 1}, "'model.layers.1.input_layernorm.weight' is no part"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers must be a whole number from 1 to 1024"),
        ({"num_attention_heads": 0}, "num_attention_heads must be"),
        ({"num_key_value_heads": 4}, "cannot share 4 key-value heads"),
        ({"head_dim": 13}, "must be even"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "72"}, "hidden_size must be a whole number from 1 to 65536, without quotes"),
        ({"rms_norm_eps": float("nan")}, "rms_norm_eps must be a positive number"),
        ({"tie_word_embeddings": "yes"}, "tie_word_embeddings must be true or false"),
        ({"eos_token_id": "</s>"}, "eos_token_id must be a token id"),
    ],
)
def test_config(refused, hugging_face, changes, words):
    edit_json(hugging_face / "config.json", changes)
    refused(hugging_face, words)


def test_unreadable_config(refused, hugging_face):
    path = hugging_face / "config.json"
    text = path.read_text()
    path.write_text(text, encoding="utf-16")
    refused(hugging_face, "config.json", "UTF-16")
    path.write_text(text[:100])
    refused(hugging_face, "config.json", "cut short")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({f"{QUERY}.bias": torch.ones(72)}, f"'{QUERY}.bias' is no part"),
        ({f"{QUERY}.weight": torch.ones(72, 72).to(torch.float8_e4m3fn)}, "type F8_E4M3"),
        ({f"{QUERY}.weight": torch.ones(72, 72).int()}, "type I32"),
        ({f"base_model.{QUERY}.lora_A.weight": torch.ones(4, 72)}, "belongs to a LoRA adapter"),
        ({"score.weight": torch.ones(2, 72)}, "'score.weight' is no part"),
        ({"lm_head.weight": None}, "'lm_head.weight' is missing"),
    ],
)
def test_safetensors(refused, hugging_face, changes, words):
    edit_safetensors(hugging_face, changes)
    refused(hugging_face, words)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"shape": [2**40, 2**40]}, "impossible shape"),
        ({"shape": [72, 71]}, "not the size of its shape"),
        ({"data_offsets": [-1, 5]}, "no valid shape and data_offsets"),
    ],
)
def test_safetensors_header(refused, hugging_face, entry, words):
    def edit(text):
        header = json.loads(text)
        header[f"{QUERY}.weight"] |= entry
        return json.dumps(header).encode()

    edit_safetensors_header(hugging_face, edit)
    refused(hugging_face, words)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"general.architecture": "gemma2"}, "architecture 'gemma2'"),
        ({"llama.rope.scaling.type": "longrope"}, "RoPE type 'longrope'"),
        ({"llama.rope.scaling.type": "yarn", "llama.rope.scaling.yarn_ext_factor": 0.5}, "yarn_ext_factor"),
        (
            {"llama.rope.scaling.type": "yarn", "llama.rope.scaling.yarn_log_multiplier": 1.0},
            "log_multiplier",
        ),
        ({"llama.rope.scaling.alpha": 1000.0}, "llama.rope.scaling.alpha"),
        ({"llama.rope.dimension_count_swa": 6}, "llama.rope.dimension_count_swa"),
        ({"llama.attention.key_length_swa": 6}, "llama.attention.key_length_swa"),
        ({"llama.attention.value_length_swa": 6}, "llama.attention.value_length_swa"),
        ({"general.type": "adapter", "llama.block_count": None}, "llama-export-lora"),
        ({"adapter.type": "lora"}, "is an adapter"),
        ({"llama.rope.dimension_count": 6}, "llama.rope.dimension_count"),
        ({"llama.attention.value_length": 6}, "llama.attention.value_length"),
        ({"llama.attention.causal": False}, "llama.attention.causal"),
        ({"llama.attention.head_count_kv": [2, 3]}, "head_count_kv must be a whole number"),
        ({"llama.expert_count": 8}, "llama.expert_count"),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.feed_forward_length": 200}, "[203, 72], but the metadata implies [200, 72]"),
    ],
)
def test_gguf_metadata(refused, gguf_file, keys, words):
    edit_gguf(gguf_file, keys)
    refused(gguf_file, words)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"blk.0.attn_q.weight": (np.zeros((256, 110), np.uint8), "IQ3_S")}, "type IQ3_S"),
        ({"rope_freqs.weight": (np.ones(5, np.float32), "F32")}, "[5], but the metadata implies [32]"),
        ({"rope_freqs.weight": (np.zeros(32, np.float32), "F32")}, "impossible frequency"),
    ],
)
def test_gguf_tensors(refused, tmp_path, tensors, words):
    path = tiny_model(num_hidden_layers=1, **QUANTIZABLE).write_gguf(tmp_path / "model.gguf")
    edit_gguf(path, tensors=tensors)
    refused(path, words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"dim": 96}, "[331, 72], but params.json implies [331, 96]"),
        ({"quantization_args": {"group_size": 32}}, "quantization_args"),
        ({"yarn": {"factor": 16}}, "yarn"),
        ({"no_rope_layer_interval": 4}, "no_rope_layer_interval"),
        ({"residual_multiplier": 0.22}, "residual_multiplier"),
        ({"embedding_scale_factor": 12.0}, "embedding_scale_factor"),
        ({"act_fn": "gelu"}, "act_fn is 'gelu'"),
        ({"use_scaled_rope": "true"}, "use_scaled_rope must be true or false"),
    ],
)
def test_params(refused, meta, changes, words):
    edit_json(meta / "params.json", changes)
    refused(meta, words)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"layers.0.attention.wq.weight": torch.ones(72, 72).T}, "not contiguous"),
        ({"norm.weight": torch.ones(1).expand(72)}, "not contiguous"),
        ({"norm.weight": torch.ones(72).double()}, "torch.DoubleStorage"),
        ({"epoch": 3}, "'epoch' is not a plain tensor"),
    ],
)
def test_checkpoint(refused, meta, changes, words):
    edit_checkpoint(meta, changes)
    refused(meta, words)


def test_checkpoint_archive(refused, meta):
    path = meta / "consolidated.00.pth"
    rezip(path, lambda name, content: content[:-4] if name.endswith("data/0") else content)
    refused(meta, "outside its storage")
    rezip(path, lambda name, content: b"big" if name.endswith("byteorder") else content)
    refused(meta, "big-endian")
    rezip(path, compression=zipfile.ZIP_DEFLATED)
    refused(meta, "compressed")


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_calls_a_function(refused, meta, tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    calling = pickle.dumps({"norm.weight": MakesFolder()}, protocol)
    rezip(meta / "consolidated.00.pth", lambda name, content: calling if "data.pkl" in name else content)
    refused(meta, "'posix.mkdir', which is not allowed")
    assert not (tmp_path / "made").exists()


def test_weights_that_overlap(refused, tmp_path):
    folder = tiny_model(num_hidden_layers=1).write_meta(tmp_path / "model", n_layers=50)
    first = torch.load(folder / "consolidated.00.pth")
    torch.save(
        {name.replace(".0.", f".{i}."): tensor for name, tensor in first.items() for i in range(50)},
        folder / "consolidated.00.pth",
    )
    refused(folder, "overlap")
