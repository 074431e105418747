"""The files beside a tokenizer change its ids as they do in transformers."""

import json

import pytest
import sentencepiece
import tiny_tokenizers as tiny
from tiny_tokenizers import Literal, assert_same, save, texts

pytestmark = pytest.mark.slow

SIZE = 700
NAMED = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "add_bos_token": True}
LLAMA = {"tokenizer_class": "LlamaTokenizer", **NAMED}
CHATML = {"<|im_end|>": SIZE, "<|im_start|>": SIZE + 1, "<tool>": SIZE + 2}
MARKS = ["<s>", "</s>", "<unk>", "[PAD]", "<image>", "Hello", *CHATML]


def added(content, special=True, **flags):
    return {"content": content, "special": special, "normalized": not special, **flags}


DECODER = {
    0: added("<unk>"),
    1: added("<s>"),
    2: added("</s>", special=False, normalized=False, rstrip=True),
    SIZE: added("<|im_end|>", rstrip=True),
    SIZE + 1: added("<tool>", special=False, lstrip=True),
}
FOLDERS = {
    "legacy": ({**LLAMA, "legacy": True}, {}),
    "not legacy": ({**LLAMA, "legacy": False}, {}),
    "no prefix": ({**LLAMA, "add_prefix_space": False, "add_bos_token": False}, {}),
    "added_tokens.json": ({**LLAMA, "legacy": True}, {"added_tokens.json": CHATML}),
    "special_tokens_map.json": (
        LLAMA,
        {
            "added_tokens.json": CHATML,
            "special_tokens_map.json": {
                "bos_token": "<|im_start|>",
                "pad_token": {"content": "[PAD]", "lstrip": True, "normalized": False},
                "additional_special_tokens": ["<tool>"],
            },
        },
    ),
    "new special tokens": (
        {"image_token": "<image>", **LLAMA, "pad_token": "[PAD]", "additional_special_tokens": list(CHATML)},
        {},
    ),
    "decoder": (
        {**LLAMA, "added_tokens_decoder": DECODER},
        {"added_tokens.json": {"<image>": SIZE}, "special_tokens_map.json": {"pad_token": "[PAD]"}},
    ),
    "phi3": ({**LLAMA, "added_tokens_decoder": DECODER}, {"config.json": {"model_type": "phi3"}}),
    "mistral": ({**LLAMA, "legacy": False}, {"config.json": {"model_type": "mistral"}}),
}


def check_against_transformers(ours, tmp_path):
    from transformers import AutoTokenizer

    cases = texts(400, MARKS)
    expected = AutoTokenizer.from_pretrained(ours.path)(cases).input_ids
    # We never put a BOS before another.
    expected = [ids[1:] if ids[:2] == [ours.describe()["bos"]] * 2 else ids for ids in expected]
    assert_same(cases, ours.encode(cases), expected)
    assert_same(cases, ours.to_gguf(tmp_path / "vocabulary").encode(cases), expected)


@pytest.mark.parametrize("name", FOLDERS)
def test_beside_a_sentencepiece_model(name, tmp_path):
    config, others = FOLDERS[name]
    model = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS)
    ours = save(tmp_path, {"tokenizer.model": model, "tokenizer_config.json": config, **others})
    check_against_transformers(ours, tmp_path)


def test_beside_a_tokenizer_json(tmp_path):
    reference = tiny.byte_level()
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "!", "sep_token": "[PAD]"}
    config["added_tokens_decoder"] = {1: added("</s>", rstrip=True), 500: added("<tool>", special=False)}
    ours = save(tmp_path, {"tokenizer.json": reference, "tokenizer_config.json": config})
    check_against_transformers(ours, tmp_path)
    assert ours.decode(ours.encode(["Hello!"])) == ["Hello!"]


def test_chatml_markers_of_added_tokens_json_are_special_and_stop(tmp_path):
    files = {
        "tokenizer.model": tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS),
        "added_tokens.json": "\ufeff" + json.dumps(CHATML),
        "chat_template.jinja": "<|im_start|>{{ messages[0].content }}<|im_end|>",
    }
    ours = save(tmp_path, files)
    assert ours.describe()["stops"] == [2, SIZE]
    assert [id for id in ours.encode([Literal("".join(CHATML))])[0] if id >= SIZE] == [SIZE + 2]


def test_pieces_of_spaces_are_found_though_the_config_lists_them(tmp_path):
    """As Gemma's does."""
    options = {"user_defined_symbols": ("▁▁", "▁▁▁"), "add_dummy_prefix": False}
    model, cases = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS, **options), texts(200)
    config = {"added_tokens_decoder": {3: added("▁▁", False, normalized=False)}}
    ours = save(tmp_path, {"tokenizer.model": model, "tokenizer_config.json": config})
    expected = sentencepiece.SentencePieceProcessor(model_proto=model).encode(cases)
    assert_same(cases, ours.encode(cases, bos=False), expected)
    late = save(tmp_path, {"tokenizer_config.json": {**LLAMA, "add_prefix_space": False}})
    assert late.encode(["  "], bos=False) == [[3]]


def test_mistrals_pattern_is_mended_on_request(tmp_path):
    from transformers import PreTrainedTokenizerFast

    reference, cases = tiny.byte_level(tiny.LLAMA3_PATTERN), texts(200)
    spec = json.loads(reference.to_str())
    spec["model"]["vocab"] |= {f"w{id}": id for id in range(500, 100_001)}
    files = {"tokenizer.json": spec, "config.json": {"model_type": "mistral"}}
    ours = save(tmp_path, files | {"tokenizer_config.json": {"fix_mistral_regex": True}})
    expected = PreTrainedTokenizerFast.from_pretrained(tmp_path)(cases).input_ids
    assert ours.encode(cases) == expected != [reference.encode(case).ids for case in cases]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"added_tokens.json": {"<a>": "7"}}, '"<a>" of added_tokens.json has no valid id'),
        ({"tokenizer_config.json": {"split_special_tokens": True}}, "split_special_tokens is not supported"),
    ],
)
def test_refusals(files, cause, tmp_path):
    assert cause in save(tmp_path, {"tokenizer.model": tiny.tiktoken_file(), **files}).refusal()
