"""Seeded mutations of each kind of model file. The seeds also start libFuzzer."""

import json
import pickle
import zipfile
from collections import OrderedDict

import pytest
import torch
from families import family_model
from model_files import edit_gguf
from tiny_models import tiny_model

SIZES = {
    "hidden_size": 8,
    "intermediate_size": 3,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 3,
    "eos_token_id": [1, 2],
}
SCALING = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
TEXT = r'{"a": [1, -2.5e-3, true, false, null, NaN, {}], "é\u00e9\ud83d\ude00\n": {"b": [[""]]}}'


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """A folder of seed files for each target."""
    root = tmp_path_factory.mktemp("fuzz", numbered=False)
    model = tiny_model(dtype=torch.float16, rope_scaling=SCALING, **SIZES)
    hugging_face = model.write_hugging_face(root / "hugging-face", tokenizer=False)
    meta = model.write_meta(root / "meta", use_scaled_rope=True)
    gguf = model.write_gguf(root / "model.gguf").read_bytes()
    quantized = tiny_model(**SIZES | {"hidden_size": 32, "intermediate_size": 32})
    quantized = quantized.write_gguf(root / "quantized.gguf", ["Q4_0", "Q8_0"]).read_bytes()

    legacy = model.write_pytorch(root / "legacy", legacy=True) / "pytorch_model.bin"
    yarn = {"rope_type": "yarn", "factor": 4.0, "beta_fast": 8.0, "original_max_position_embeddings": 256}
    sizes = SIZES | {"head_dim": 4, "pad_token_id": 0, "bos_token_id": 0}
    gemma = family_model("gemma3", **sizes, rope_scaling=yarn, attention_bias=True).write_gguf(
        root / "gemma.gguf"
    )
    edit_gguf(gemma, {"gemma3.rope.local.freq_base": 100.0, "general.sampling.top_k": 3})

    config = json.dumps(model.config | {"weight_map": {"a": "model.safetensors"}}).encode()
    safetensors = (hugging_face / "model.safetensors").read_bytes()
    params, checkpoint = (meta / "params.json").read_bytes(), (meta / "consolidated.00.pth").read_bytes()
    torch.save(torch.nn.Linear(2, 3).state_dict(keep_vars=True), root / "module.pth")
    with zipfile.ZipFile(root / "module.pth") as archive:
        module = archive.read("module/data.pkl")
    values = OrderedDict(a=[1, 300, -70000, 2**40, 0.5, None, True], b={"c": ((), (1,), (1, 2, 3, 4))}, d="a")
    contents = {
        "json": [config, TEXT.encode()],
        "gguf": [gguf, quantized],
        "safetensors": [safetensors],
        "pickle": [pickle.dumps(values, 2), pickle.dumps(values, 5), module],
        "pytorch": [checkpoint, (root / "module.pth").read_bytes(), legacy.read_bytes()],
        "model": [
            gguf,
            quantized,
            gemma.read_bytes(),
            config + b"\0" + safetensors,
            params + b"\0" + checkpoint,
        ],
    }
    for target, files in contents.items():
        (root / target).mkdir()
        for index, content in enumerate(files):
            (root / target / f"seed-{index}").write_bytes(content)
    return root


@pytest.mark.parametrize("target", ["json", "gguf", "safetensors", "pickle", "pytorch", "model"])
def test_mutated_files_crash_nothing(program, seeds, target):
    files, runs = sorted((seeds / target).iterdir()), 1500 if target == "model" else 5000
    done = program(f"fuzz_{target}")(f"-runs={runs}", *files, env={"TMPDIR": str(seeds)})
    assert done.stdout == f"{len(files) * (runs + 1)} inputs\n"
