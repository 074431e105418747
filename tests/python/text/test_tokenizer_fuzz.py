"""Seeded mutations of each kind of tokenizer file. The seeds also start libFuzzer."""

import json

import pytest
import tiny_tokenizers as tiny
from tokenizers import normalizers

CONFIG = {
    "added_tokens_decoder": {
        "1": {"content": "<s>", "special": True},
        "3": {"content": "end", "lstrip": True},
    },
    "add_bos_token": True,
    "bos_token": {"content": "<s>"},
    "eos_token": "end",
    "eos_token_id": [1, 3],
    "chat_template": [{"name": "default", "template": "{{ x }}"}],
}
OLDER_CONFIG = {
    "tokenizer_class": "LlamaTokenizer",
    "legacy": False,
    "added_tokens": {"<a>": 1, "</s>": 3},  # which the target takes for added_tokens.json
    "pad_token": {"content": "<a>", "lstrip": True},
    "additional_special_tokens": ["e", "<b>"],
}


def shrunk(tokenizer):
    """Without most of its vocabulary, so that mutations often reach the rest."""
    spec = json.loads(tokenizer.to_str())
    model = spec["model"]
    model["merges"] = model["merges"][:8]
    kept = {"<s>", "<unk>", "<0x0A>"}.union(*({left, right, left + right} for left, right in model["merges"]))
    model["vocab"] = {token: i for token, i in model["vocab"].items() if token in kept}
    spec["added_tokens"] = spec["added_tokens"][:3] + spec["added_tokens"][3::3]
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":")).encode()


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    """A folder of seed files for each target."""
    root = tmp_path_factory.mktemp("fuzz-tokenizers", numbered=False)
    rules = root / "rules.tsv"
    rules.write_text("FB01\t66 69\nFF3A\t5A\n9\t20\n65 301\tE9\nD\t\n")
    options = {"vocab_size": 170, "character_coverage": 0.98, "user_defined_symbols": ("<x>",)}
    pipelines = [
        tiny.byte_level(tiny.LLAMA3_PATTERN, normalizer=normalizers.NFKC(), size=300),
        tiny.llama2_style(),
        tiny.llama2_style({"prepend_scheme": "first", "split": True}),
    ]
    contents = {
        "tokenizer_json": [shrunk(tiny.with_added_tokens(pipeline)) for pipeline in pipelines],
        "tokenizer_config": [json.dumps(config).encode() for config in [CONFIG, OLDER_CONFIG]],
        "tiktoken": [tiny.tiktoken_file()],
        "sentencepiece": [tiny.train_sentencepiece(normalization_rule_tsv=str(rules), **options)],
    }
    contents["llama2c"] = [tiny.llama2c_file(root, contents["sentencepiece"][0])]
    contents["gguf_vocabulary"] = [
        tiny.save(root / "source", {"tokenizer.model": content}).to_gguf(root / "out").path.read_bytes()
        for content in contents["tokenizer_json"] + contents["sentencepiece"]
    ]
    for target, files in contents.items():
        tiny.save(root / target, {f"seed-{index}": content for index, content in enumerate(files)})
    return root


@pytest.mark.parametrize(
    "target",
    ["tokenizer_json", "tokenizer_config", "tiktoken", "sentencepiece", "llama2c", "gguf_vocabulary"],
)
def test_mutated_tokenizers_crash_nothing(program, seeds, target):
    files, runs = sorted((seeds / target).iterdir()), 1500
    assert program(f"fuzz_{target}")(f"-runs={runs}", *files).stdout == f"{len(files) * (runs + 1)} inputs\n"
