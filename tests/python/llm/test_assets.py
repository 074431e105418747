"""Models, tokenizers and programs that are parts of another file, or lie in memory, as in an app."""

import json

import pytest
from engine import Engine
from layered_model import layered
from programs import cached, export

PROMPT = "Lapilli fall"
WAYS = ["descriptor", "memory"]
ALIGNED, AS_ZIPALIGN, ODD = 4096, 1004, 37


@pytest.fixture
def packed(program, tmp_path):
    """Packs the files into one, each `skew` bytes past the start of a page, and generates from them."""

    def run(model, tokenizer=(), way="descriptor", skew=AS_ZIPALIGN, device="cpu", prompt=PROMPT, status=0):
        container, words = bytearray(), []
        for path in [*model, *tokenizer]:
            container += b"\xff" * (-len(container) % 4096 + skew)
            words += [path.name, len(container), path.stat().st_size]
            container += path.read_bytes()
        (tmp_path / "app.apk").write_bytes(container + b"\xff" * 100)
        return program("assets")(way, tmp_path / "app.apk", device, prompt, len(model), *words, status=status)

    return run


def by_path(lapilli, model, device="cpu"):
    options = ["-n", 8, "--temp", 0, "--ignore-eos", "--device", device, "--json"]
    return json.loads(lapilli("run", model, "-p", PROMPT, *options).stdout)["text"]


@pytest.fixture(scope="module")
def whole(lapilli, tmp_path_factory):
    """A GGUF file with its tokenizer in it."""
    path = tmp_path_factory.mktemp("whole") / "model.gguf"
    lapilli("export", layered(), "--tokenizer", layered() / "tokenizer.json", "-o", path, "--quant", "f16")
    return path


@pytest.mark.parametrize("skew", [ALIGNED, AS_ZIPALIGN, ODD])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.gpu_sample(skew=[AS_ZIPALIGN])
def test_a_gguf_file(lapilli, packed, whole, device, way, skew):
    done = packed([whole], [whole], way, skew, device)
    assert done.stdout == by_path(lapilli, whole, device)
    copied = int(done.stderr.split()[-1]) * 1024 > whole.stat().st_size / 2
    assert copied == (skew == ODD)


def write_parts(folder):
    from tiny_models import tiny_model, write_byte_tokenizer

    tiny_model().write_gguf(folder / "model.gguf", parts=2)
    write_byte_tokenizer(folder)


def test_the_parts_of_a_split_file_come_in_order(lapilli, packed, tmp_path):
    folder = cached("two-parts", write_parts)
    first, second = sorted(folder.glob("*.gguf"))
    tokenizer = [folder / "tokenizer.json"]
    options = ["-n", 8, "--temp", 0, "--ignore-eos", "--device", "cpu", "--json", "--tokenizer", *tokenizer]
    expected = json.loads(lapilli("run", first, "-p", PROMPT, *options).stdout)["text"]
    assert packed([first, second], tokenizer).stdout == expected
    assert "it is part 1 of 2, but asset 1 of 1" in packed([first], status=1).stderr
    assert "it is part 2 of 2, but asset 1 of 2" in packed([second, first], status=1).stderr


def test_a_tokenizer_takes_its_companions_from_the_assets_alone(packed, whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (template := tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    (notes := tmp_path / "notes.txt").write_text("not a tokenizer's")
    tokenizer = layered() / "tokenizer.json"
    assert "chat template" not in packed([whole], [tokenizer]).stderr
    assert "chat template" in packed([whole], [tokenizer, template]).stderr
    assert "notes.txt is none of the files" in packed([whole], [tokenizer, notes], status=1).stderr


def shuffling():
    """Has constants of 8 bytes, which an asset may leave unaligned."""
    import torch

    class Shuffling(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding, self.head = torch.nn.Embedding(50, 2048), torch.nn.Linear(2048, 50)
            self.register_buffer("order", torch.randperm(2048))
            self.register_buffer("gains", torch.randn(2048, dtype=torch.float64))

        def forward(self, ids):
            return self.head((self.embedding(ids).cumsum(1)[..., self.order] * self.gains).float().tanh())

    return Shuffling(), (torch.randint(50, (1, 12)),)


@pytest.mark.parametrize("skew", [ALIGNED, AS_ZIPALIGN, ODD])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("external", [False, True])
def test_a_program(program, packed, tmp_path, way, skew, external):
    def exported(external):
        options = {"constants": {"get_max_seq_len": 12}, "backend": {"external_constants": external}}
        return export("shuffling", shuffling, **options)

    engine = Engine(program("logits"), "cpu", "default", tmp_path)
    _, [expected] = engine.run(exported(False) / "model.pte", [7], "greedy:1:8")
    folder = exported(external)
    data = list(folder.glob("*.ptd"))
    assert len(data) == external and len(set(expected)) > 2
    done = packed([folder / "model.pte", *data], way=way, skew=skew, prompt=7)
    assert list(map(int, done.stdout.split())) == expected


@pytest.mark.parametrize(
    ("way", "offset", "length", "message"),
    [
        ("descriptor", 4, 0, "or a .onnx file does; check its offset"),
        ("descriptor", 0, 1 << 40, "passes the end of its file"),
        ("descriptor", 1 << 40, 0, "passes the end of its file"),
        ("descriptor", 8, (1 << 64) - 4, "passes the end of its file"),
        ("descriptor", 0, 100_000, "model.gguf: "),
        ("memory", 0, 100_000, "model.gguf: "),
        ("memory", 0, 0, "it needs its length"),
    ],
)
def test_a_wrong_range_is_an_error(program, whole, way, offset, length, message):
    assert (
        message in program("assets")(way, whole, "cpu", 1, 1, "model.gguf", offset, length, status=1).stderr
    )


def test_a_length_of_zero_is_the_rest_of_the_file(program, whole):
    assert len(program("assets")("descriptor", whole, "cpu", 1, 1, "model.gguf", 0, 0).stdout.split()) == 8
