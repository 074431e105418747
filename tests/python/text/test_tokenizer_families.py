"""The tokenizers of Qwen, Gemma, Phi, Mistral and LFM2, from each kind of file."""

import base64
import json
import re
from importlib.resources import files

import published
import pytest
import sentencepiece
import tiny_tokenizers as tiny
from prompts import conversation, ours, request
from test_tokenizer_ids import check_against_tokenizers, fields_of
from tiny_tokenizers import Literal, Ours, assert_same, save, texts, write_gguf
from tokenizers import Regex, Tokenizer, pre_tokenizers

TEKKEN = "tekken_240718.json"
STANDARD_KEYS = ["model", "pre", "tokens", "merges", "token_type"]


def gpt4o_pattern():
    from llama_models.llama4.tokenizer import Tokenizer as Llama4

    return Llama4.O200K_PATTERN


def tekken_pattern():
    with (published.mistral() / TEKKEN).open() as file:
        return json.loads(re.search(r'"pattern": (".*"),', file.read(2000))[1])


def as_others_write_it(tokenizer, folder, **changes):
    """A GGUF vocabulary with the standard keys alone."""
    fields = fields_of(tokenizer.to_gguf(folder / "ours.gguf").path)
    kept = {key: fields[key] for key in [*STANDARD_KEYS, "scores", "add_space_prefix"] if key in fields}
    return write_gguf(folder / "theirs.gguf", kept | changes), fields["pre"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt-4o", "tekken", "lfm2"])
def test_byte_level_families(name, tmp_path):
    step = {
        "gpt-4o": lambda: pre_tokenizers.Split(Regex(gpt4o_pattern()), "removed", invert=True),
        "tekken": tekken_pattern,
        "lfm2": lambda: tiny.LLAMA3_PATTERN,
    }[name]()
    reference = tiny.byte_level(step, size=900, ignore_merges=name != "gpt-4o")
    mine = save(tmp_path, {"tokenizer.json": reference})
    check_against_tokenizers(mine, reference, 500)
    plain, written = as_others_write_it(mine, tmp_path, pre=name, add_bos_token=False)
    assert written == name.replace("lfm2", "llama-bpe")
    check_against_tokenizers(plain, reference, 500)
    assert plain.describe()["stops"] == [1, 2]


def gemma(vocabulary, merges):
    from transformers import GemmaTokenizer

    tokenizer = GemmaTokenizer(vocab=vocabulary, merges=merges, add_bos_token=True)
    return Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())


@pytest.mark.slow
def test_gemma(tmp_path):
    """Its files name only <eos>, and its SentencePiece model holds the marks of a turn as user-defined."""
    from transformers.tokenization_utils_base import generate_merges

    marks = ("<start_of_turn>", "<end_of_turn>")
    names = {"bos_piece": "<bos>", "eos_piece": "<eos>", "user_defined_symbols": marks}
    model = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS, add_dummy_prefix=False, **names)
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model)
    vocabulary = {pieces.id_to_piece(i): i for i in range(len(pieces))}
    scores = {piece: pieces.get_score(i) for piece, i in vocabulary.items()}
    reference = gemma(vocabulary, generate_merges(vocabulary, scores))
    reference.add_special_tokens(list(marks))
    source = (published.trl() / "gemma3.jinja").read_text()
    config = {"tokenizer_config.json": {"bos_token": "<bos>", "eos_token": "<eos>", "chat_template": source}}
    from_json = save(tmp_path / "json", {"tokenizer.json": reference} | config)
    from_model = save(tmp_path / "model", {"tokenizer.model": model} | config)
    check_against_tokenizers(from_json, reference, 500)
    kinds = fields_of(from_model.to_gguf(tmp_path / "kinds.gguf").path)["token_type"]
    from_gguf, _ = as_others_write_it(from_model, tmp_path, token_type=[*kinds[:3], 4, 4, *kinds[5:]])
    for mine in (from_json, from_model, from_gguf):
        assert mine.describe()["stops"] == [2, 4]
        plain, marked = ours(
            mine.path, [request(source, conversation(text)) for text in ["Hello world", *marks]]
        )[::2]
        assert plain.ids == reference.encode(plain.text, add_special_tokens=False).ids
        assert (plain.ids[:2], marked.ids.count(4)) == ([1, 3], 1)


@pytest.mark.slow
def test_mistrals_prompts_have_no_doubled_spaces(tmp_path):
    """Mistral encodes each message by itself, and its template spells out the space that this adds."""
    path = published.mistral() / "mistral_instruct_tokenizer_240323.model.v3"
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(path))
    source = (published.chatlint() / "mistralai-Mistral-7B-Instruct-v0.3.jinja").read_text()
    turns = ["Hello [INST] there", "Ça va?", "Yes."]
    one, two, three = pieces.encode(turns)
    for mine in (Ours(path), Ours(path).to_gguf(tmp_path / "vocabulary")):
        assert ours(mine.path, [request(source, conversation(*turns))])[0].ids == [
            1,
            3,
            *one,
            4,
            *two,
            2,
            3,
            *three,
            4,
        ]
        assert mine.describe()["stops"] == [2]


def test_phi3s_markers_take_the_white_space_after_them(tmp_path):
    """Its tokenizer.json says so, and its GGUF files do not."""
    model = tiny.train_sentencepiece(**tiny.LLAMA2_OPTIONS, control_symbols=("<|user|>", "<|end|>"))
    fields = fields_of(save(tmp_path, {"tokenizer.model": model}).to_gguf(tmp_path / "ours.gguf").path)
    standard = {key: fields[key] for key in ["model", "tokens", "token_type", "scores"]}
    for architecture, strips in [("phi3", True), ("llama", False)]:
        mine = write_gguf(tmp_path / f"{architecture}.gguf", standard, architecture)
        spaced, tight = mine.encode(["<|user|>\nHello<|end|>\n", "<|user|>Hello<|end|>"])
        assert (spaced == tight) == strips
        assert mine.describe()["stops"] == [2, 4]


@pytest.mark.full
@pytest.mark.parametrize("name", ["tekken", "gpt-4o", "qwen2"])
def test_real_ranks(name, tmp_path):
    """Mistral Nemo's and Qwen's vocabularies, and Llama 4's for the pattern that Phi-4-mini shares."""
    import tiktoken
    from transformers.convert_slow_tokenizer import TikTokenConverter

    path, pattern = files("llama_models") / "llama4" / "tokenizer.model", gpt4o_pattern()
    if name == "tekken":
        spec, path = json.loads((published.mistral() / TEKKEN).read_text()), tmp_path / "ranks"
        pattern, count = spec["config"]["pattern"], spec["config"]["default_vocab_size"] - 1000
        path.write_text("".join(f"{row['token_bytes']} {row['rank']}\n" for row in spec["vocab"][:count]))
    if name == "qwen2":
        from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

        path, pattern = published.qwen() / "qwen.tiktoken", PRETOKENIZE_REGEX
    ranks = {base64.b64decode(row.split()[0]): int(row.split()[1]) for row in path.read_text().splitlines()}
    encoding = tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    converted = TikTokenConverter(str(path), pattern, extra_special_tokens=["</s>"]).converted()
    mine, cases = save(tmp_path / "json", {"tokenizer.json": converted}), texts(2000)
    for each in (mine, mine.to_gguf(tmp_path / "vocabulary")):
        assert_same(
            cases,
            each.encode(list(map(Literal, cases)), bos=False),
            list(map(encoding.encode_ordinary, cases)),
        )
