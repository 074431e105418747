"""Where tokenizers are found, what their companion files add, and what is refused."""

import json

import pytest
import tiny_tokenizers as tiny
from tiny_tokenizers import Literal, Ours, save, write_gguf
from tokenizers import AddedToken

BOS, EOS, IM_END = 0, 1, 2


@pytest.fixture(scope="module")
def reference():
    return tiny.add_bos(tiny.byte_level(size=300), "<s>")


@pytest.fixture
def spec(reference):
    return json.loads(reference.to_str())


@pytest.fixture
def ours(reference, tmp_path):
    return save(tmp_path, {"tokenizer.json": reference})


def test_exactly_one_bos(ours, reference):
    hello = reference.encode("Hello", add_special_tokens=False).ids
    cases = ["Hello", "<s>Hello", ["", "<", "s>Hello"], "Hello<s>", "", []]
    assert ours.encode(cases) == [[BOS, *hello]] * 3 + [[BOS, *hello, BOS], [BOS], [BOS]]
    assert ours.encode(["Hello", "<s>Hello", ""], bos=False) == [hello, [BOS, *hello], []]


@pytest.mark.parametrize("in_template", [False, True])
@pytest.mark.parametrize("config", [{}, {"add_bos_token": True}, {"add_bos_token": False}])
def test_bos_is_as_in_transformers(spec, in_template, config, tmp_path):
    from transformers import PreTrainedTokenizerFast

    spec["post_processor"] = spec["post_processor"] if in_template else None
    ours = save(tmp_path, {"tokenizer.json": spec, "tokenizer_config.json": {"bos_token": "<s>", **config}})
    assert ours.encode(["Hello"]) == [PreTrainedTokenizerFast.from_pretrained(tmp_path).encode("Hello")]
    assert ours.describe()["bos"] == BOS


def test_sentencepiece_takes_its_bos_rule_and_added_tokens_from_the_config(tmp_path):
    plain = save(tmp_path, {"tokenizer.model": tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS)})
    size, [hello] = plain.describe()["vocabulary"], plain.encode(["Hello"], bos=False)
    added = {size: {"content": "<|im_end|>", "special": True}}
    config = {"add_bos_token": False, "added_tokens_decoder": added, "eos_token": "<|im_end|>"}
    ours = save(tmp_path, {"tokenizer_config.json": config})
    assert ours.encode(["Hello<|im_end|>"]) == [[*hello, size]]
    assert ours.describe()["stops"] == [2, size]


@pytest.mark.parametrize("normalized", [False, True])
def test_literal_spans(normalized, tmp_path):
    reference = tiny.byte_level(size=300)
    reference.add_tokens([AddedToken("<end>", special=True, normalized=normalized), "<tool>"])
    ours, end = save(tmp_path, {"tokenizer.json": reference}), reference.token_to_id("<end>")
    reference.encode_special_tokens = True
    cases = [
        ["<end>th", Literal("e <end> <tool>"), " x<end>"],
        ["<en", Literal("d>")],
        [Literal("<"), "end>"],
    ]
    expected = [[end, *reference.encode("the <end> <tool> x").ids, end]] + [reference.encode("<end>").ids] * 2
    assert ours.encode(cases) == expected


def test_streaming_holds_back_part_of_a_character(ours):
    [ids] = ours.encode(["𠮷"], bos=False)
    assert len(ids) == 4
    assert ours.stream([ids, ids[:3], [*ids[:2], EOS, -1, 10**6, *ids[2:]]]) == [
        ["", "", "", "𠮷", ""],
        ["", "", "", "\ufffd"],
        [""] * 6 + ["𠮷", ""],
    ]


def test_text_that_is_not_utf8_is_refused(ours):
    cases = [b"caf\xe9 au lait", b"\xed\xa0\x80", b"ab\xf0\x9f\x99", b"\xc0\x80", b"a\xf4\x90\x80\x80"]
    for case, offset, message in zip(cases, [3, 0, 2, 0, 1], ours.encode(cases)):
        assert f"not valid UTF-8 (byte 0x{case[offset]:02X} at offset {offset})" in message
    assert ours.encode([[b"\xc3", b"\xa9"]]) == ours.encode(["é"])


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]


@pytest.mark.parametrize(
    ("files", "stops", "template"),
    [
        ({}, [EOS, IM_END], ""),
        ({"tokenizer_config.json": {"eos_token": "</s>", "chat_template": "a\n"}}, [EOS], "a\n"),
        ({"special_tokens_map.json": {"eos_token": {"content": "<|im_end|>"}}}, [IM_END], ""),
        ({"generation_config.json": {"eos_token_id": [9, 8, 9, 10**6]}}, [9, 8], ""),
        ({"generation_config.json": {"eos_token_id": 9}, "config.json": {"eos_token_id": 8}}, [9], ""),
        (
            {"config.json": {"eos_token_id": 8}, "tokenizer_config.json": {"chat_template": NAMED}},
            [8],
            "plain",
        ),
        (
            {"tokenizer_config.json": {"chat_template": "old"}, "chat_template.jinja": "\ufeffné"},
            [1, 2],
            "né",
        ),
    ],
)
def test_stop_tokens_and_chat_template(ours, files, stops, template):
    info = save(ours.path, files).describe()
    assert (info["stops"], info["template"]) == (stops, template)


def test_paths(reference, tmp_path):
    folder = tmp_path / "mon modèle"
    files = {"tokenizer.json": reference, "config.json": {"eos_token_id": 8}, "model.safetensors": b"{..."}
    info = save(folder, files).describe()
    for name in files:
        assert Ours(folder / name).describe() == info
    renamed = (folder / "tokenizer.json").rename(folder / "vocabulary")
    assert Ours(renamed).describe() == {**info, "stops": [EOS, IM_END]}
    assert (
        "has no tokenizer (tokenizer.json or tokenizer.model); give one with --tokenizer"
        in Ours(folder).refusal()
    )

    save(tmp_path, {"tokenizer.model": tiny.tiktoken_file()})
    assert save(tmp_path / "7b", {"consolidated.00.pth": b"PK"}).describe()["vocabulary"] == 262 + 256
    assert "absent.json" in Ours(tmp_path / "absent.json").refusal()


def test_files_that_an_editor_saved_again(ours, spec, tmp_path):
    cases = tiny.texts(200)
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    text = "\ufeff\n" + json.dumps(spec, indent="\t", sort_keys=True).replace('"id": 2', '"id": 0.2e1')
    assert save(tmp_path / "a", {"tokenizer.json": text.replace("\n", "\r\n")}).encode(cases) == ours.encode(
        cases
    )
    ranks = tiny.tiktoken_file()
    resaved = b"\xef\xbb\xbf\n" + ranks.replace(b" ", b"\t").replace(b"\n", b" \r\n").rstrip()
    expected = save(tmp_path / "b", {"tokenizer.model": ranks}).encode(cases)
    assert save(tmp_path / "c", {"tokenizer.model": resaved}).encode(cases) == expected


def split(pattern):
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return {"type": "Sequence", "pretokenizers": [step, {"type": "ByteLevel", "add_prefix_space": False}]}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("pre_tokenizer", {"type": "Whitespace"}, 'pre-tokenizer "Whitespace" is not supported'),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "a"}, "behavior": "Removed"}, '"Isolated"'),
        ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [split("a")] * 2}, 'after "ByteLevel"'),
        (
            "pre_tokenizer",
            {"type": "Sequence", "pretokenizers": [{"type": "Digits"}] * 9},
            "more than 8 steps",
        ),
        ("pre_tokenizer", split("(a"), 'pattern "(a": missing closing parenthesis'),
        ("pre_tokenizer", None, "unless it is byte-level"),
        ("normalizer", {"type": "Lowercase"}, 'normalizer "Lowercase" is not supported'),
        ("normalizer", {"type": "Replace", "pattern": {"String": "a"}, "content": "b"}, '"Replace"'),
        ("normalizer", {}, 'normalizer without a "type"'),
        ("decoder", {"type": "WordPiece"}, 'decoder "WordPiece" is not supported'),
        ("post_processor", {"type": "BertProcessing"}, 'post-processor "BertProcessing" is not supported'),
        ("model", {"type": "Unigram"}, 'model "Unigram" is not supported'),
        ("model", None, "not a tokenizer.json"),
        ("model", {"vocab": {"a": 0}, "merges": ["a b"]}, 'merge of "a" and "b" makes a token'),
        ("model", {"vocab": {"a": -1}, "merges": []}, 'token "a" has no valid id'),
        ("model", {"vocab": {"a": 2**30}, "merges": []}, "past the limit of 1048576 tokens"),
        ("model", {"vocab": {"a" * 1025: 0}, "merges": []}, "limit of 1024 bytes"),
        ("model", {"vocab": {}, "merges": []}, "vocabulary is empty"),
    ],
)
def test_tokenizer_json_refusals(spec, key, value, cause, tmp_path):
    message = save(tmp_path, {"tokenizer.json": {**spec, key: value}}).refusal()
    assert cause in message
    assert str(tmp_path) in message


@pytest.mark.parametrize("pattern", [r"(a+)+$", r"a*+b|a", r"(?=.*x)|."])
def test_a_slow_pattern_is_stopped(spec, pattern, tmp_path):
    ours = save(tmp_path, {"tokenizer.json": {**spec, "pre_tokenizer": split(pattern)}})
    assert "takes too much work" in ours.encode(["a" * 10_000 + "!"])[0]


def test_endless_combining_marks_are_refused(spec, tmp_path):
    ours = save(tmp_path, {"tokenizer.json": {**spec, "normalizer": {"type": "NFC"}}})
    assert "combining marks in a row" in ours.encode(["a" + "\u0301\u0323" * 100_000])[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: tiny.train_sentencepiece(model_type="unigram"), 'type "unigram" is not supported'),
        (lambda: tiny.train_sentencepiece()[:-9], "cut short"),
        (lambda: tiny.train_sentencepiece()[:16], "cut short"),
        (lambda: tiny.tiktoken_file()[:-2], "entry 262 is not"),
        (lambda: tiny.tiktoken_file()[:70], "missing"),
        (lambda: tiny.tiktoken_file() + b"YWJj 300\n", "missing"),
        (lambda: tiny.tiktoken_file() + b"YWJj 128000\n", "larger than Llama 3's"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (lambda: b"<!DOCTYPE html><html></html>", "HTML"),
        (lambda: b"Just some words.", "not a tokenizer.json, a tiktoken or SentencePiece"),
    ],
)
def test_tokenizer_model_refusals(content, cause, tmp_path):
    assert cause in save(tmp_path, {"tokenizer.model": content()}).refusal()


GPT2 = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab"], "merges": ["a b"]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "has no tokenizer; give one with --tokenizer"),
        ({"model": "none"}, "has no tokenizer; give one with --tokenizer"),
        ({"model": "bert"}, 'model "bert" is not supported'),
        ({"model": "gpt2"}, "merges is missing or damaged"),
        ({**GPT2, "tokens": ["a", "b", "ab", "▁"]}, 'calls a SentencePiece vocabulary "gpt2"'),
        ({**GPT2, "pre": "viking"}, 'pre-tokenizer "viking" is not supported'),
        ({**GPT2, "token_type": [1, 1]}, "token_type is missing or damaged"),
        ({**GPT2, "merges": ["b a"]}, 'merge of "b" and "a"'),
        ({"model": "llama", "tokens": [1, 2]}, "tokens is missing or damaged"),
    ],
)
def test_gguf_refusals(fields, cause, tmp_path):
    assert cause in write_gguf(tmp_path / "model.gguf", fields).refusal()


def test_gguf_merge_may_use_an_added_token(tmp_path):
    write_gguf(tmp_path / "model.gguf", {**GPT2, "token_type": [1, 1, 4]})
    assert Ours(tmp_path).encode(["baab"]) == [[1, 0, 2]]
