"""Our ids and text equal those of tokenizers, tiktoken and sentencepiece, also after a trip through GGUF."""

import json
import random
from importlib.resources import files

import gguf
import pytest
import sentencepiece
import tiny_tokenizers as tiny
from tiny_tokenizers import Literal, Ours, assert_same, save, texts, write_gguf
from tokenizers import Tokenizer, normalizers, pre_tokenizers


def ids_of(reference, cases, bos=True):
    return [encoding.ids for encoding in reference.encode_batch(cases, add_special_tokens=bos)]


def check_against_tokenizers(ours, reference, count):
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    cases = texts(count, added[:30])
    expected = ids_of(reference, cases, bos=False)
    assert_same(cases, ours.encode(cases, bos=False), expected)
    assert ours.encode(["Hello"]) == ids_of(reference, ["Hello"])
    return expected


@pytest.mark.parametrize("repo", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_published_tokenizers(repo, download, tmp_path):
    path = download(repo, "tokenizer.json") / "tokenizer.json"
    ours, reference = Ours(path), Tokenizer.from_file(str(path))
    ids = check_against_tokenizers(ours, reference, 4000)
    assert_same(ids, ours.decode(ids), reference.decode_batch(ids))
    check_against_tokenizers(ours.to_gguf(tmp_path / "vocabulary.gguf"), reference, 2000)


@pytest.fixture(scope="module")
def llama3(tmp_path_factory):
    """Meta's tiktoken encoding; the same as transformers converts it; and our tokenizer from each format."""
    from llama_models.llama3.tokenizer import Tokenizer as MetaTokenizer
    from transformers.convert_slow_tokenizer import TikTokenConverter

    class Formats:
        path = files("llama_models") / "llama3" / "tokenizer.model"
        meta = MetaTokenizer(path)
        converter = TikTokenConverter(str(path), meta.pat_str, extra_special_tokens=meta.special_tokens)
        converted = tiny.add_bos(converter.converted(), "<|begin_of_text|>")
        tiktoken = Ours(path)
        json = save(tmp_path_factory.mktemp("llama3"), {"tokenizer.json": converted})
        gguf = tiktoken.to_gguf(json.path / "vocabulary")

    return Formats


@pytest.mark.parametrize("form", ["tiktoken", "json", "gguf"])
@pytest.mark.slow
def test_llama3(llama3, form):
    ours, meta = getattr(llama3, form), llama3.meta
    check_against_tokenizers(ours, llama3.converted, 4000)
    cases = texts(1000, list(meta.special_tokens), seed=1)
    assert_same(
        cases, ours.encode(cases, bos=False), [meta.model.encode(t, allowed_special="all") for t in cases]
    )
    literal = [meta.encode(text, bos=True, eos=False) for text in cases]
    assert_same(cases, ours.encode(list(map(Literal, cases))), literal)
    assert_same(cases, ours.decode(literal), cases)
    info = {"vocabulary": 128256, "bos": 128000, "adds_bos": True, "stops": meta.stop_tokens, "template": ""}
    assert ours.describe() == info


def test_long_texts(llama3):
    """Each is one word, or nearly: a quadratic merge or a recursive match would not get through."""
    rng = random.Random(0)
    cases = ["".join(rng.choices("etaoinshr", k=300_000)), " " * 100_000 + "x", "語" * 50_000, "\n " * 50_000]
    expected = ids_of(llama3.converted, cases)
    assert llama3.tiktoken.encode(cases) == expected
    assert llama3.gguf.encode(cases) == expected


def test_broken_bytes_decode_as_in_python(llama3):
    rng, encoding = random.Random(0), llama3.meta.model
    edges = b"a\0\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe2\xed\xef\xf0\xf1\xf4\xf5\xff"
    cases = [bytes(rng.choices(edges, k=rng.randrange(1, 8))) for _ in range(5000)]
    ids = [[encoding.encode_single_token(bytes([byte])) for byte in case] for case in cases]
    assert_same(cases, llama3.tiktoken.decode(ids), [case.decode(errors="replace") for case in cases])


def with_shuffled_merges(tokenizer):
    """Some are left out and some repeated, so that a token's parts and the place in the list both matter."""
    spec = json.loads(tokenizer.to_str())
    merges = spec["model"]["merges"]
    spec["model"]["merges"] = random.Random(0).choices(merges, k=2 * len(merges))
    return Tokenizer.from_str(json.dumps(spec))


METASPACE_FIRST = {"prepend_scheme": "first", "split": False}
SMALL = {
    "llama2": tiny.llama2_style,
    "llama2, normalized specials": lambda: tiny.llama2_style(normalized=True),
    "llama2, added": lambda: tiny.with_added_tokens(tiny.llama2_style()),
    "metaspace first": lambda: tiny.with_added_tokens(tiny.llama2_style(METASPACE_FIRST)),
    "metaspace always": lambda: tiny.llama2_style({"prepend_scheme": "always", "split": True}),
    "metaspace never": lambda: tiny.llama2_style({"prepend_scheme": "never", "split": False}),
    "shuffled merges": lambda: with_shuffled_merges(tiny.llama2_style()),
    "fused unknowns": lambda: tiny.llama2_style(byte_fallback=False),
    "single unknowns": lambda: tiny.llama2_style(byte_fallback=False, fuse_unk=False),
    "qwen2": lambda: tiny.byte_level(tiny.LLAMA3_PATTERN.replace("{1,3}", ""), normalizer=normalizers.NFC()),
    "llama3 without ignore_merges": lambda: tiny.byte_level(tiny.LLAMA3_PATTERN),
    "nfkc, added": lambda: tiny.with_added_tokens(tiny.byte_level(normalizer=normalizers.NFKC())),
    "prefix space": lambda: tiny.with_added_tokens(
        tiny.byte_level(add_prefix_space=True, ignore_merges=True)
    ),
}


@pytest.mark.parametrize("name", SMALL)
def test_small_tokenizer_json(name, tmp_path):
    reference = SMALL[name]()
    ours = save(tmp_path, {"tokenizer.json": reference})
    ids = check_against_tokenizers(ours, reference, 1500)
    check_against_tokenizers(ours.to_gguf(tmp_path / "vocabulary", padding=3), reference, 1500)
    # The library decodes an added token in its normalized form, and we as it was written.
    ids = [case for case in ids if not set(case) & set(reference.get_added_tokens_decoder())]
    assert_same(ids, ours.decode(ids), reference.decode_batch(ids))


@pytest.mark.parametrize(
    "steps",
    [
        [pre_tokenizers.Digits(), r"\s+|[^\S\n]"],
        [r"(?=[A-Z])", r"\p{L}*", r"\S\s$"],
        [r"(?:\p{L}\p{M}*)+|\\s"],
    ],
)
def test_other_patterns(steps, tmp_path):
    reference = tiny.byte_level(*steps)
    ours = save(tmp_path, {"tokenizer.json": reference})
    check_against_tokenizers(ours, reference, 1000)
    assert ours.encode(["ab" * 20_000]) == ids_of(reference, ["ab" * 20_000])
    assert "GGUF has no name" in ours.to_gguf(tmp_path / "vocabulary", status=1)


SENTENCEPIECE = {
    "defaults": {},
    "llama2": tiny.LLAMA2_OPTIONS,
    "own symbols": {
        "user_defined_symbols": ("<x>", "<x>>", "▁<y>", "ﬁ", "Ｚｅ"),
        "control_symbols": ("<c>",),
    },
    "no prefix": {"add_dummy_prefix": False, "byte_fallback": True, "normalization_rule_name": "nfkc_cf"},
    "spaces kept": {"remove_extra_whitespaces": False, "split_by_whitespace": False},
    "suffix": {"treat_whitespace_as_suffix": True},
    "moved ids": {"unk_id": 3, "bos_id": 0, "eos_id": 1, "pad_id": 2, "bos_piece": "[B]", "eos_piece": "[E]"},
}


@pytest.mark.parametrize("name", SENTENCEPIECE)
def test_sentencepiece(name, tmp_path):
    model = tiny.train_sentencepiece(**SENTENCEPIECE[name])
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    ours = save(tmp_path, {"tokenizer.model": model})
    cases = texts(3000, ["<x>", "<x>>", "<y>", "<c>", "<s>", "</s>", "<unk>"])
    expected = reference.encode(cases, add_bos=True)
    for tokenizer in (ours, ours.to_gguf(tmp_path / "vocabulary")):
        # sentencepiece never finds a control token in text.
        assert_same(cases, tokenizer.encode(list(map(Literal, cases))), expected)
        assert tokenizer.describe()["stops"] == [reference.eos_id()]


def test_sentencepiece_decodes_and_finds_control_tokens(tmp_path):
    model = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    ours = save(tmp_path, {"tokenizer.model": model})
    ids = reference.encode(texts(1000), add_bos=True)
    assert_same(ids, ours.decode(ids), reference.decode(ids))
    hello, world = reference.encode(["Hello", "world"])
    assert ours.decode([hello], continues=True) == [" Hello"]
    assert ours.encode(["Hello</s><s>world"]) == [[1, *hello, 2, 1, *world]]


@pytest.mark.parametrize("skipped", [0, 12], ids=["executorch", "llama2.c"])
def test_llama2c(tmp_path, skipped):
    """llama2.c's own header is the last field of ExecuTorch's."""
    model = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS)
    reference = sentencepiece.SentencePieceProcessor(model_proto=model)
    content = tiny.llama2c_file(tmp_path, model)[skipped:]
    ours = save(tmp_path / "whole", {"tokenizer.bin": content})
    cases = texts(1000, ["<s>", "</s>", "<unk>"])
    assert_same(cases, ours.encode(list(map(Literal, cases))), reference.encode(cases, add_bos=True))
    ids = reference.encode(texts(300), add_bos=True)
    assert_same(ids, ours.decode(ids), reference.decode(ids))
    assert ours.describe()["stops"] == [reference.eos_id()]
    assert "cut short" in save(tmp_path / "cut", {"tokenizer.bin": content[:-1]}).refusal()


def fields_of(path):
    fields = gguf.GGUFReader(path).fields
    return {name.removeprefix("tokenizer.ggml."): field.contents() for name, field in fields.items()}


def test_standard_gguf_keys_suffice_for_llama2(tmp_path):
    """Other programs have only the scores that we derive from the merges."""
    reference = tiny.llama2_style()
    fields = fields_of(save(tmp_path, {"tokenizer.json": reference}).to_gguf(tmp_path / "ours").path)
    assert (fields["model"], fields["bos_token_id"], fields["eos_token_id"]) == ("llama", 1, 2)
    assert fields["token_type"][3:260] == [gguf.TokenType.BYTE] * 256 + [gguf.TokenType.NORMAL]
    plain = write_gguf(
        tmp_path / "plain.gguf", {k: fields[k] for k in ["model", "tokens", "scores", "token_type"]}
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS))
    cases = texts(1500)
    assert_same(cases, plain.encode(cases), model.encode(cases, add_bos=True))


def test_gguf_keys_of_a_byte_level_tokenizer(tmp_path):
    reference = tiny.byte_level(tiny.LLAMA3_PATTERN, ignore_merges=True)
    reference.add_tokens(["é é"])
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": "{{ é }}"}
    ours = save(tmp_path, {"tokenizer.json": reference, "tokenizer_config.json": config})
    exported = ours.to_gguf(tmp_path / "ours", padding=2, stops=[2, 7, 1, 8, 9])
    fields, size = fields_of(exported.path), reference.get_vocab_size()
    assert (fields["model"], fields["pre"], fields["add_bos_token"]) == ("gpt2", "llama-bpe", False)
    assert fields["tokens"] == [*map(reference.id_to_token, range(size)), f"[PAD{size}]", f"[PAD{size + 1}]"]
    assert fields["merges"] == [" ".join(pair) for pair in json.loads(reference.to_str())["model"]["merges"]]
    assert fields["token_type"] == [3] * 3 + [1] * (size - 4) + [4, 5, 5]
    assert [fields[f"{name}_token_id"] for name in ["bos", "eos", "eot", "eom"]] == [0, 1, 7, 8]
    assert fields["tokenizer.chat_template"] == "{{ é }}"
    assert sorted(exported.describe()["stops"]) == [1, 2, 7, 8, 9]
    assert "but the model only" in ours.to_gguf(tmp_path / "small", padding=-2, status=1)
    # Gemma 3 1B lacks the added token for images.
    assert ours.to_gguf(tmp_path / "short", padding=-1).describe()["vocabulary"] == size - 1

    keys = ["model", "pre", "tokens", "merges", "token_type", "bos_token_id"]
    plain = write_gguf(tmp_path / "plain.gguf", {key: fields[key] for key in keys})
    check_against_tokenizers(plain, tiny.add_bos(reference, "<s>"), 500)
    assert plain.describe()["stops"] == [1, 2]
