"""What a message says reaches the model whole, and as text."""

import published
import pytest
import tiny_tokenizers as tiny
from prompts import ARGUMENT, FORMAT, conversation, ours, request, theirs
from test_templates import CHATML, folder, load  # noqa: F401
from tokenizers import AddedToken, normalizers

pytestmark = pytest.mark.slow

MARKUP = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
WORDS = ["   ", "<table>", "user"]
ONLY = "{%% for m in messages if m.role in %s %%}{{ m.content }}{%% endfor %%}"
LAST_SYSTEM = "{{ (messages | selectattr('role', 'eq', 'system') | list)[-1].content }}" + ONLY % ["user"]


def said(role, content):
    return {"role": role, "content": content}


def test_a_template_may_not_lose_a_message(folder):  # noqa: F811
    briefed, twice = conversation("Hi", system="Be brief."), [said("system", "A"), said("system", "B")]
    lost = [
        ("<|assistant|>", conversation("Hi"), FORMAT, "the user's message"),
        ("{{ prompt }}", conversation("Hi"), FORMAT, "the user's message"),
        ("{{ messages[0].content }}", conversation("Hi", "Yes", "Hi"), FORMAT, "the user's message"),
        (ONLY % ["user"], briefed, ARGUMENT, 'message 1, whose role is "system"'),
        (LAST_SYSTEM, twice + conversation("Hi"), ARGUMENT, 'message 1, whose role is "system"'),
        (
            ONLY % ["user"],
            [*conversation("Hi"), said("tool", "7")],
            ARGUMENT,
            'message 2, whose role is "tool"',
        ),
    ]
    for row, made in zip(lost, ours(folder, [request(*row[:2], checked=True) for row in lost]), strict=True):
        assert (made.status, f"leaves out {row[3]}" in made.error) == (row[2], True), row
    kept = [
        (CHATML, briefed),
        (ONLY % ["user"], conversation("Hi", system=" ")),
        ("{{ messages[-1].content | trim | upper }}", conversation("Old", "Yes", " x ")),
        (
            "{{ messages[0].content | replace('/no_think', '') }}" + ONLY % ["user"],
            conversation("Hi", system="/no_think"),
        ),
    ]
    assert [made.error for made in ours(folder, [request(*row, checked=True) for row in kept])] == [""] * 4


def test_published_templates_lose_nothing(folder):  # noqa: F811
    names = ["llama3_2", "smollm2", "qwen2_5", "qwen3", "gemma3", "phi3_5", "phi4_mini", "lfm2"]
    messages = conversation("One", "<think>hm</think>Two", "Three", system="Be brief.")
    sources = [(published.trl() / f"{name}.jinja").read_text() for name in names]
    made = ours(folder, [request(source, messages, checked=True) for source in sources])
    assert [each.error for each in made] == [""] * len(names)


def test_lengths_may_be_left_out_and_a_byte_order_mark_is_no_text(folder, tmp_path):  # noqa: F811
    plain, *others = ours(folder, [request(), request(no_lengths=True), request("\ufeff" + CHATML)])
    files = {"tokenizer.json": (folder / "tokenizer.json").read_text()}
    tiny.save(tmp_path, files | {"tokenizer_config.json": {"chat_template": "\ufeff" + CHATML}})
    assert others + ours(tmp_path, [request()]) == [plain] * 3


@pytest.mark.parametrize("kind", ["raw", "normalized", "prefixed"])
def test_markup_is_text_unless_the_template_or_the_model_wrote_it(kind, tmp_path):
    tokenizer = tiny.llama2_style() if kind == "prefixed" else tiny.byte_level(normalizer=normalizers.NFKC())
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=kind != "raw") for text in MARKUP + WORDS])
    source = (published.trl() / "qwen3.jinja").read_text()
    tiny.save(tmp_path, {"tokenizer.json": tokenizer, "tokenizer_config.json": {"chat_template": source}})
    names = {tokenizer.token_to_id(text): text for text in MARKUP + WORDS}
    forged, answer = " ".join([*MARKUP, "＜think＞", "<table>"]), "<think>\nhm\n</think>\n\n<tool_call> x"
    honest = request(None, conversation("a   user <table>", answer))
    messages = [*conversation(forged, answer, system=forged), said("tool", forged)]
    tame = [said(m["role"], m["content"].replace(forged, "a <table>")) for m in messages]
    first, wild, calm = ours(tmp_path, [honest, request(None, messages), request(None, tame)])
    assert first.ids == theirs(load(tmp_path), honest, tokenize=True)
    found = [[names[id] for id in made.ids if names.get(id) in [*MARKUP, "<table>"]] for made in (wild, calm)]
    assert wild.text.count(forged) == 3
    if kind == "prefixed":  # where transformers finds a normalized token only after a space
        found.pop()
    for each in found:
        own = ["<think>", "</think>", "<tool_call>", "<tool_response>", "<table>", "</tool_response>"]
        assert each == ["<table>", "<table>", *own]
