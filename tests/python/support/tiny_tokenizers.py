"""Seeded texts, small tokenizers trained on them, and a way to run our tokenizer over many at once."""

import base64
import functools
import io
import json
import random

import gguf
import pytest
import sentencepiece
from harness import BUILD, runner
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PHRASES = """
    the of and to in is that The capital France Hello world tokenization internationalization don't I'M we've
    they'LL it's 'd 'ſ naïve Zürich straße İstanbul ǅ Привет мир Ελληνικά שלום مرحبا हिन्दी ภาษาไทย 日本語
    こんにちは 中文字符 한국어 Tiếng Việt አማርኛ 🙂 👩‍👩‍👧 🇫🇷 ❤️ 👍🏽 0 7 42 1234567 3.14 1,000 ٣٤٥
    ²½ Ⅷ ﬁ Ｚｅｎ ㈱ ™
    ... !? -- == ``` x=f(a[i]); </div> https://example.org/a?b=c snake_case $9 ▁ ▁▁x Ġ Ċ <0x41> < <| |>
""".split()  # noqa: SIM905
PHRASES += [
    "e\u0301",
    "a\u0323\u0307",
    "\u1112\u1161\u11ab",
    "\uac00\u11a7",
    "\u212b",
    "\0",
    "\x04",
    "\x7f",
    "\ufeff",
    "\ufffd",
]
SPACES = [*" \n\t\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000", "\r\n", " \n", " ", " "]
# Ranges whose characters have been in Unicode for so long that every library's tables agree on them.
BLOCKS = [(0, 0x7F), (0x20, 0x7F), (0x80, 0x250), (0x300, 0x350), (0x391, 0x500), (0x621, 0x656)]
BLOCKS += [(0x901, 0x970), (0x2000, 0x2050), (0x3041, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3)]
BLOCKS += [(0xFF01, 0xFFEE), (0x1D400, 0x1D7FF), (0x1F300, 0x1F650), (0x20000, 0x2A6D6), (0x10FFF0, 0x110000)]


def texts(count, specials=(), seed=0):
    """Strings of many scripts, with emoji, runs of white space, digits, NUL and special tokens."""
    rng = random.Random(seed)

    def part():
        kind = rng.randrange(10)
        if kind == 0 and specials:
            return rng.choice(specials)[: rng.choice([None, None, None, -1])]
        if kind == 1:
            return rng.choice(SPACES + PHRASES) * rng.choice([2, 3, 5, 19])
        if kind == 2:
            block = rng.choice(BLOCKS)
            return "".join(chr(rng.randrange(*block)) for _ in range(rng.randrange(1, 7)))
        return rng.choice(SPACES) if kind < 5 else rng.choice(["", " "]) + rng.choice(PHRASES)

    return ["", " ", *specials] + ["".join(part() for _ in range(rng.randrange(1, 14))) for _ in range(count)]


def corpus():
    rng = random.Random(1)
    return [
        "".join(rng.choice(["", " ", " ", "   "]) + p for p in rng.choices(PHRASES, k=12)) for _ in range(300)
    ]


class Literal(str):
    """A span in which special tokens stay text."""


class Ours:
    """Our tokenizer for a path."""

    run = staticmethod(runner(BUILD / "tests" / "tokenizer"))

    def __init__(self, path):
        self.path = path

    def lines(self, command, option, lines):
        stdin = "".join(line + "\n" for line in lines).encode()
        return self.run(command, self.path, int(option), stdin=stdin).stdout.split("\n")[:-1]

    def encode(self, cases, bos=True):
        """For each case (a string, bytes or a list of them), its ids or else the error."""

        def span(s):
            return ("l" if isinstance(s, Literal) else "t") + (
                s if isinstance(s, bytes) else s.encode()
            ).hex()

        lines = [" ".join(map(span, case if isinstance(case, list) else [case])) for case in cases]
        results = self.lines("encode", not bos, lines)
        return [line[1:] if line.startswith("!") else list(map(int, line.split())) for line in results]

    def stream(self, cases, continues=False):
        """For each list of ids, the text that each gave, then the text at the end. Broken UTF-8 raises."""
        results = self.lines("decode", continues, [" ".join(map(str, ids)) for ids in cases])
        return [[bytes.fromhex(word[1:]).decode() for word in line.split()] for line in results]

    def decode(self, cases, continues=False):
        return ["".join(pieces) for pieces in self.stream(cases, continues)]

    def describe(self):
        info = json.loads(self.run("describe", self.path).stdout)
        return {**info, "template": bytes.fromhex(info["template"]).decode()}

    def refusal(self):
        message = self.run("describe", self.path, status=1).stderr
        assert message.count("\n") == 1
        return message

    def to_gguf(self, path, padding=0, stops=(), status=0):
        done = self.run(
            "gguf", self.path, path, self.describe()["vocabulary"] + padding, *stops, status=status
        )
        return done.stderr if status else Ours(path)


def assert_same(cases, ours, theirs):
    wrong = [row for row in zip(cases, ours, theirs, strict=True) if row[1] != row[2]]
    assert not wrong, f"{len(wrong)} differ; (case, ours, theirs) = {min(wrong, key=lambda r: len(r[0]))!a}"


@functools.cache
def train_sentencepiece(**options):
    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 700, "hard_vocab_limit": False, **options}
    options = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()), model_writer=model, minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


LLAMA2_OPTIONS = {
    "byte_fallback": True,
    "split_digits": True,
    "allow_whitespace_only_pieces": True,
    "remove_extra_whitespaces": False,
    "normalization_rule_name": "identity",
}


def add_bos(tokenizer, bos):
    special_tokens = [(bos, tokenizer.token_to_id(bos))]
    template = processors.TemplateProcessing(single=f"{bos} $A", special_tokens=special_tokens)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def llama2_style(metaspace=None, byte_fallback=True, fuse_unk=True, normalized=False):
    """A SentencePiece model as transformers converts it: with a Metaspace, or in the older way."""
    from transformers.tokenization_utils_base import generate_merges

    model = sentencepiece.SentencePieceProcessor(model_proto=train_sentencepiece(**LLAMA2_OPTIONS))
    vocabulary = {model.id_to_piece(i): i for i in range(len(model))}
    merges = generate_merges(vocabulary, {piece: model.get_score(i) for piece, i in vocabulary.items()})
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=byte_fallback)
    )
    if metaspace:
        tokenizer.pre_tokenizer = pre.Metaspace(**metaspace)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    prepends = not metaspace or metaspace["prepend_scheme"] != "never"
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", left=1)] * prepends)
    tokenizer.add_special_tokens([AddedToken(t, normalized=normalized) for t in ["<unk>", "<s>", "</s>"]])
    return add_bos(tokenizer, "<s>")


def byte_level(*steps, normalizer=None, add_prefix_space=False, size=500, **model):
    """A byte-level BPE whose words are cut by the steps, which may be patterns, or else as GPT-2's are."""
    steps = [pre.Split(Regex(step), "isolated") if isinstance(step, str) else step for step in steps]
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.normalizer = normalizer
    last = pre.ByteLevel(add_prefix_space=add_prefix_space, use_regex=not steps)
    tokenizer.pre_tokenizer = pre.Sequence([*steps, last])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<s>", "</s>", "<|im_end|>"],
        initial_alphabet=pre.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    return tokenizer


def with_added_tokens(tokenizer):
    """Adds tokens with every way of matching."""
    for special in (False, True):
        for normalized in (False, True):
            name = "xy"[special] + "rn"[normalized]
            options = {"special": special, "normalized": normalized}
            tokenizer.add_tokens(
                [
                    AddedToken(f"<{name}>", **options),
                    AddedToken(f"<{name}>>", **options),
                    AddedToken(f"[{name} ﬁ]", lstrip=True, **options),
                    AddedToken(f"{{{name}}}", rstrip=True, **options),
                    AddedToken(f"w{name}", single_word=True, **options),
                ]
            )
    return tokenizer


def tiktoken_file():
    tokens = [bytes([byte]) for byte in range(256)] + [b"th", b"he", b"the", b" the", b"  ", b"12"]
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))


def llama2c_file(scratch, model):
    """A SentencePiece model as ExecuTorch converts it."""
    converter = pytest.importorskip("pytorch_tokenizers.llama2c")
    (scratch / "source.model").write_bytes(model)
    converter.Llama2cTokenizer(str(scratch / "source.model")).export(str(scratch / "converted.bin"))
    return (scratch / "converted.bin").read_bytes()


def save(folder, files):
    """Writes bytes, tokenizers and JSON values by name, and gives our tokenizer for the folder."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        text = content.to_str() if isinstance(content, Tokenizer) else content
        text = text if isinstance(text, str | bytes) else json.dumps(text)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Ours(folder)


def write_gguf(path, fields, architecture="llama"):
    writer = gguf.GGUFWriter(path, architecture)
    for name, value in fields.items():
        kind = gguf.GGUFValueType.UINT32 if name.endswith("_id") else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"tokenizer.ggml.{name}", value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return Ours(path)
