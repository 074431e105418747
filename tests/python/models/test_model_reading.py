"""What lap_model_open reads is what safetensors, torch and gguf wrote, and what transformers makes of it."""

import copy
import json
import os
import re
import subprocess
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch
from prerequisites import missing
from tiny_models import QUANTIZABLE, TinyModel, tiny_model

gguf = pytest.importorskip("gguf")
from model_files import (  # noqa: E402
    LLAMA3,
    edit_checkpoint,
    edit_gguf,
    edit_json,
    edit_safetensors,
    edit_safetensors_header,
    rezip,
)

TYPES = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@pytest.fixture
def read(program, tmp_path):
    def dump(path):
        model = json.loads(program("dump_model")(path, tmp_path / "weights").stdout)
        with (tmp_path / "weights").open("rb") as file:
            for weight in model["weights"].values():
                weight["data"] = file.read(weight["bytes"])
                assert weight.pop("address") % (4 if weight["type"] == "f32" else 2) == 0
        return model

    return dump


def assert_holds(ours, weights):
    assert ours["tied"] == (HEAD not in weights)
    assert ours["parameters"] == sum(tensor.numel() for tensor in weights.values())
    assert set(ours["weights"]) == {HEAD, *weights}
    for name, weight in ours["weights"].items():
        tensor = weights.get(name, weights[EMBEDDING])
        tensor = tensor.float() if tensor.dim() == 1 else tensor
        assert (weight["type"], weight["shape"]) == (TYPES[tensor.dtype], list(tensor.shape)), name
        assert weight["data"] == tensor.view(torch.uint8).numpy().tobytes(), name


def paired(model):
    return {name: model.paired(name) for name in model.weights}


@pytest.mark.parametrize("dtype", TYPES, ids=TYPES.values())
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "kind", ["safetensors", "shards", "pytorch", "gguf", "split gguf", "bin", "bin shards", "legacy bin"]
)
def test_weights_and_config(read, tmp_path, kind, tied, dtype):
    model = tiny_model(dtype=dtype, tie_word_embeddings=tied, head_dim=20)
    folder = tmp_path / "un modèle à moi"
    if kind == "pytorch":
        model.write_meta(folder, head_dim=20, vocab_size=-1, max_seq_len=1024)
    elif "bin" in kind:
        model.write_pytorch(folder, shards=3 if "shards" in kind else 1, legacy="legacy" in kind)
    elif "gguf" in kind:
        model.write_gguf(folder / "café.gguf", parts=3 if "split" in kind else 1)
    else:
        model.write_hugging_face(folder, shards=3 if kind == "shards" else 1, tokenizer=False)
    ours = read(folder)
    halves = kind != "pytorch" and "gguf" not in kind
    assert_holds(ours, model.weights if halves else paired(model))
    sizes = ["layers", "width", "hidden", "heads", "kv_heads", "head_size", "vocabulary", "context"]
    assert [ours[size] for size in sizes] == [2, 72, 203, 6, 2, 20, 331, 1024]
    assert ours["epsilon"] == np.float32(1e-5)
    assert ours["pairs"] == ("halves" if halves else "adjacent")
    assert ours["name"] == ("tiny" if "gguf" in kind else folder.name)
    if kind != "legacy bin":  # which aligns nothing
        assert all(weight["mapped"] for weight in ours["weights"].values() if len(weight["shape"]) == 2)
    for file in folder.iterdir():
        assert read(file) == ours, "any file of a model stands for the whole"


def test_smollm2(read, smollm2):
    ours = read(smollm2)
    assert_holds(ours, safetensors.torch.load_file(smollm2 / "model.safetensors"))
    assert (ours["name"], ours["stop_tokens"]) == ("SmolLM2-135M-Instruct", [2])


def test_mixed_quantized_types(read, tmp_path):
    types = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "F16", "BF16"]
    model = tiny_model(**QUANTIZABLE)
    path = model.write_gguf(tmp_path / "no extension", types)
    edit_gguf(path, {"general.alignment": 128})
    ours, theirs = read(path)["weights"], {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    for name, gguf_name, _ in model.names():
        assert ours[name]["type"] == theirs[gguf_name].tensor_type.name.lower()
        assert ours[name]["data"] == theirs[gguf_name].data.tobytes()


@pytest.mark.parametrize("head", ["its own", "a copy of the embedding"])
def test_opening_leaves_the_matrices_on_disk(program, tmp_path, head):
    if not os.access("/usr/bin/time", os.X_OK):
        missing("GNU time is not installed")

    def peak_mib(vocabulary):
        model = tiny_model(vocab_size=vocabulary, tie_word_embeddings=head != "its own")
        model.weights.setdefault(HEAD, model.weights[EMBEDDING].clone())
        folder = model.write_hugging_face(tmp_path / "model", tokenizer=False)
        command = ["/usr/bin/time", "-f%M", program("dump_model").path, folder]
        return int(subprocess.run(command, capture_output=True, check=True).stderr) / 1024

    assert peak_mib(120_000) - peak_mib(331) < 16  # of 66 MiB more weights


def test_misaligned_safetensors_are_copied(read, tmp_path):
    model = tiny_model()
    folder = model.write_hugging_face(tmp_path / "model", tokenizer=False)
    edit_safetensors_header(folder, lambda header: header + b" ")
    ours = read(folder)
    assert_holds(ours, model.weights)
    assert not any(weight["mapped"] for weight in ours["weights"].values())


@pytest.mark.parametrize("stored", ["copy", "head only", "trained apart", "one weight apart", "no flag"])
def test_ways_to_store_a_tied_head(read, tmp_path, stored):
    model = tiny_model(tie_word_embeddings=True, vocab_size=8000)  # more than is compared at a time
    folder, embedding = model.write_hugging_face(tmp_path / "model"), model.weights[EMBEDDING]
    if stored == "no flag":
        edit_json(folder / "config.json", {"tie_word_embeddings": None})
    elif stored == "trained apart":
        model.weights[HEAD] = embedding * 1.01
        edit_safetensors(folder, {HEAD: model.weights[HEAD]})
    elif stored == "one weight apart":
        model.weights[HEAD] = embedding.clone()
        model.weights[HEAD][-1, -1] += 1
        edit_safetensors(folder, {HEAD: model.weights[HEAD]})
    else:
        edit_safetensors(folder, {HEAD: embedding} | ({EMBEDDING: None} if stored == "head only" else {}))
    assert_holds(read(folder), model.weights)


def test_stored_frequency_tables_are_passed_over(read, tmp_path):
    model = tiny_model()
    hugging_face, meta = model.write_hugging_face(tmp_path / "a"), model.write_meta(tmp_path / "b")
    edit_safetensors(hugging_face, {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(6)})
    edit_checkpoint(meta, {"rope.freqs": torch.ones(6)})
    assert_holds(read(hugging_face), model.weights)
    assert_holds(read(meta), paired(model))


@pytest.mark.parametrize("kind", ["safetensors", "bin", "legacy bin"])
def test_leftovers_of_any_type_and_layout_are_passed_over(read, tmp_path, kind):
    model = tiny_model()
    leftovers = {
        "model.causal_mask": torch.ones(8, 8, dtype=torch.bool).triu(1),
        "model.position_ids": torch.arange(8)[None],
        "model.layers.0.attention.mask": torch.ones(1, 1, 8, 8, dtype=torch.uint8),
        "model.layers.0.self_attn.masked_bias": torch.tensor(-1e9),
        "model.layers.0.self_attn.rotary_emb.cos_cached": torch.ones(8, 12).double(),
        "v_head.summary.weight": torch.ones(1, 72),
    }
    if kind == "safetensors":
        edit_safetensors(model.write_hugging_face(tmp_path / "model"), leftovers)
    else:
        leftovers["freqs_cis"] = torch.ones(6, 8, dtype=torch.complex64).T
        leftovers["model.layers.0.mlp._extra_state"] = None
        TinyModel(model.config, model.weights | leftovers).write_pytorch(
            tmp_path / "model", legacy=kind != "bin"
        )
    assert_holds(read(tmp_path / "model"), model.weights)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("protocol", [2, 4])
def test_parameters_that_view_one_storage(read, tmp_path, protocol, legacy):
    model = tiny_model(dtype=torch.bfloat16)
    path = model.write_meta(tmp_path / "model") / "consolidated.00.pth"
    tensors = torch.load(path)
    pieces = torch.cat([t.flatten() for t in tensors.values()]).split([t.numel() for t in tensors.values()])
    state = OrderedDict(
        (n, torch.nn.Parameter(p.view(t.shape))) for (n, t), p in zip(tensors.items(), pieces)
    )
    state._metadata = OrderedDict({"": {"version": 1}})
    torch.save(state, path, pickle_protocol=protocol, _use_new_zipfile_serialization=not legacy)
    assert_holds(read(path), paired(model))


@pytest.mark.parametrize("zip64", [False, True])
def test_archives_from_another_writer(read, tmp_path, monkeypatch, zip64):
    model = tiny_model()
    path = model.write_meta(tmp_path / "model") / "consolidated.00.pth"
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    rezip(path)
    assert (b"PK\x06\x06" in path.read_bytes()[-200:]) == zip64
    assert_holds(read(path), paired(model))


def frequencies_in_transformers(config):
    from transformers.models.llama.modeling_llama import LlamaConfig, LlamaRotaryEmbedding

    return LlamaRotaryEmbedding(LlamaConfig.from_dict(copy.deepcopy(config))).inv_freq.numpy()


def assert_frequencies(ours, config):
    """Equal bit for bit, except where PyTorch's f32 power is not the nearest float, as ours is."""
    theirs = frequencies_in_transformers(config)
    base = (config.get("rope_parameters") or config).get("rope_theta", 10000.0)
    exponents = torch.arange(0, ours["head_size"], 2).float() / ours["head_size"]
    exact = (base**exponents == (base ** exponents.double()).float()).numpy()
    assert exact.mean() > 0.8
    frequencies = np.array(ours["frequencies"], np.float32)
    np.testing.assert_array_equal(frequencies[exact], theirs[exact])
    np.testing.assert_allclose(frequencies, theirs, rtol=5e-7)


@pytest.mark.parametrize("head_size", [10, 64, 128])
@pytest.mark.parametrize(
    "rope",
    [
        {"rope_theta": None},
        {"rope_theta": 100000},
        {"rope_theta": 5e5, "rope_scaling": {"rope_type": "llama3", **LLAMA3}},
        {"rope_theta": 5e5, "rope_scaling": {"type": "llama3", **LLAMA3, "factor": 8.0}},
        {"rope_theta": None, "rope_parameters": {"rope_type": "llama3", "rope_theta": 5e5, **LLAMA3}},
        {"rope_theta": None, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        {"rope_scaling": {"type": "linear", "factor": 2.5}},
        {
            "rope_theta": 1e6,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768},
        },
    ],
)
def test_rope_frequencies(read, tmp_path, rope, head_size):
    model = tiny_model(head_dim=head_size, num_hidden_layers=1, max_position_embeddings=131072, **rope)
    assert_frequencies(read(model.write_hugging_face(tmp_path / "model", tokenizer=False)), model.config)


@pytest.mark.parametrize("scaling", [{"rope_type": "llama3", **LLAMA3}, {"type": "linear", "factor": 4.0}])
def test_rope_scaling_in_gguf(read, tmp_path, scaling):
    model = tiny_model(head_dim=64, rope_theta=5e5, rope_scaling=scaling, max_position_embeddings=131072)
    ours = read(model.write_gguf(tmp_path / "model.gguf"))
    np.testing.assert_allclose(ours["frequencies"], frequencies_in_transformers(model.config), rtol=3e-7)


def test_a_gguf_scaling_factor_of_zero_means_none(read, tmp_path):
    model = tiny_model()
    path = model.write_gguf(tmp_path / "model.gguf")
    edit_gguf(path, {"llama.rope.scaling.type": "linear", "llama.rope.scaling.factor": 0.0})
    assert_frequencies(read(path), model.config)


@pytest.mark.parametrize(
    ("width", "params", "factor"),
    [(2048, {}, 32.0), (3072, {}, 32.0), (4096, {}, 8.0), (2048, {"rope_scale_factor": 16}, 16.0)],
)
def test_rope_scaling_in_meta_checkpoints(read, tmp_path, width, params, factor):
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 3, "intermediate_size": 3}
    rope = {"rope_theta": 5e5, "rope_scaling": {"rope_type": "llama3", **LLAMA3, "factor": factor}}
    model = tiny_model(hidden_size=width, head_dim=64, max_position_embeddings=131072, **sizes, **rope)
    ours = read(model.write_meta(tmp_path / "model", use_scaled_rope=True, head_dim=64, **params))
    assert_frequencies(ours, model.config)
    assert ours["context"] == 131072


def test_llama_2_params_leave_things_out(read, tmp_path):
    model = tiny_model(num_key_value_heads=6)
    folder = model.write_meta(tmp_path / "model", vocab_size=-1)
    edit_json(folder / "params.json", {"n_kv_heads": None, "rope_theta": None})
    ours = read(folder)
    assert (ours["kv_heads"], ours["vocabulary"], ours["context"]) == (6, 331, 4096)
    assert_frequencies(ours, model.config)


def test_executorchs_name_for_ropes_base(read, tmp_path):
    model = tiny_model(rope_theta=5e5)
    folder = model.write_meta(tmp_path / "model", rope_theta=None, rope_freq_base=5e5, act_fn="silu")
    assert_frequencies(read(folder), model.config)


def test_stop_tokens(read, tmp_path):
    model = tiny_model(eos_token_id=[7, 8])
    folder = model.write_hugging_face(tmp_path / "model")
    (folder / "generation_config.json").write_text('{"eos_token_id": [8, 9, 331, -1]}')
    assert read(folder)["stop_tokens"] == [7, 8, 9]
    path = model.write_gguf(tmp_path / "model.gguf")
    edit_gguf(path, {f"tokenizer.ggml.{key}_token_id": i for i, key in enumerate(["eos", "eot", "eom"])})
    assert read(path)["stop_tokens"] == [0, 1, 2]


@pytest.mark.parametrize("name", ["config.json", "params.json"])
def test_json_that_an_editor_saved_again(lapilli, read, tmp_path, name):
    model, folder = tiny_model(), tmp_path / "mes modèles"
    model.write_hugging_face(folder, shards=2) if name == "config.json" else model.write_meta(folder)
    before = read(folder)
    for path in folder.glob("*.json"):
        text = json.dumps(json.loads(path.read_text()) | {"unused": float("inf")}, indent="\t")
        text = re.sub(r"(?<=: )[\d.e-]+", lambda number: f"{float(number[0]):.8E}", text)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert b"7.20000000E+01,\r\n" in (folder / name).read_bytes()
    assert read(folder) == before
    assert json.loads(lapilli("plan", folder, "--device", "cpu", "--json").stdout)["nodes"]


def test_a_folder_prefers_its_own_weights_to_an_export(read, tmp_path):
    model = tiny_model()
    folder = model.write_hugging_face(tmp_path / "model")
    model.write_gguf(folder / "export.gguf")
    (folder / "._export.gguf").write_text("left by macOS")
    assert read(folder)["format"] == "safetensors"
    (folder / "model.safetensors").unlink()
    assert read(folder)["format"] == "gguf"


def test_a_folder_of_the_trainers(read, tmp_path):
    model = tiny_model()
    folder = model.write_pytorch(tmp_path / "model", shards=2)
    for name in ["rng_state.pth", "training_args.bin", "optimizer.pt"]:
        torch.save({"step": 1}, folder / name)
    assert read(folder)["format"] == "pytorch"
    model.write_hugging_face(folder)
    assert read(folder)["format"] == "safetensors"
