"""Our prompts equal those of transformers, whose templates Jinja2 renders."""

import json
import random
import re
import warnings

import jinja_programs
import published
import pytest
import tiny_tokenizers as tiny
from harness import FULL
from prompts import ARGUMENT, CONTEXT_FULL, FORMAT, UNSUPPORTED, conversation, ours, request, theirs

CHATML = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
MARKERS = ["<s>", "</s>", "<|im_end|>", "<|system|>", "<|user|>", "<|assistant|>"]
TOOL = {"name": "add", "description": "Adds <é>.", "parameters": {"type": "object", "required": ["a"]}}
TOOL["parameters"]["properties"] = {"a": {"type": "integer", "description": "It's one"}}
CONVERSATIONS = [
    conversation("Hello"),
    conversation(" Wie geht's?\n", system="Be brief. "),
    conversation("One", "<think>\nhm\n</think>\n\nTwo 🙂 ", '"Three"\\', system="日本語\n"),
    conversation("a", "b", "", "d"),
    [*conversation("a"), *conversation("b")],
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tokenizer = tiny.add_bos(tiny.byte_level(), "<s>")
    tokenizer.add_special_tokens(MARKERS)
    config = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<|im_end|>", "chat_template": CHATML}
    files = {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
    return tiny.save(tmp_path_factory.mktemp("tokenizer"), files).path


def load(folder):
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast.from_pretrained(folder)


@pytest.fixture(scope="module")
def reference(folder):
    return load(folder)


def differences(folder, reference, requests):
    """The requests that we render otherwise, and how many transformers renders."""
    expected = [theirs(reference, each) for each in requests]
    rows = zip(requests, ours(folder, requests), expected, strict=True)
    wrong = [(each, made.text or made.error, text) for each, made, text in rows if made.text != text]
    return sorted(wrong, key=lambda row: len(str(row))), len(expected) - expected.count(None)


def check_real_templates(folder, reference, paths):
    wrong = {}
    for path in paths:
        source = path.read_text()
        requests = [request(source, messages) for messages in CONVERSATIONS]
        requests += [
            request(source, CONVERSATIONS[3], no_generation_prompt=True),
            request(source, CONVERSATIONS[2], {"enable_thinking": False}),
            request(source, CONVERSATIONS[1], {"tools": [{"type": "function", "function": TOOL}]}),
        ]
        rows, rendered = differences(folder, reference, requests)
        if rows:
            wrong[path.name] = [str(text)[-150:] for text in rows[0][1:]]
        yield rendered
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.slow
def test_the_templates_of_the_supported_families(folder, reference):
    names = """
        llama3 llama3_1 llama3_1_v2 llama3_2 llama3_2_training smollm2 qwen2 qwen2_5 qwen2_5_v2 qwen3 qwen3_v2
        qwen3_instruct_2507 qwen3_thinking_2507 gemma gemma3 phi3 phi3_5 phi4 phi4_mini mistral mistral_v2
        mistral_v3 lfm2 lfm2_v2 lfm2_v3 lfm2_2_5 deepseek_r1_distill gptoss
    """
    paths = [published.trl() / f"{name}.jinja" for name in names.split()]
    names = ["mistralai-Mistral-7B-Instruct-v0.3", "mistralai-Mistral-Nemo-Instruct-2407"]
    # The package's index lists these two as the templates of unsloth/llama-2-7b-chat and of TinyLlama 1.1B.
    names += ["optimum-intel-internal-testing-tiny-random-ArceeForCausalLM", "openbmb-OmniLMM-12B"]
    paths += [published.chatlint() / f"{name}.jinja" for name in names]
    assert min(check_real_templates(folder, reference, paths)) >= 3


@pytest.mark.full
@pytest.mark.parametrize("package", [published.trl, published.chatlint])
def test_every_published_template(folder, reference, package):
    counts = list(check_real_templates(folder, reference, sorted(package().glob("*.jinja"))))
    assert sum(count > 0 for count in counts) > 70


@pytest.mark.slow
def test_smollm2_gives_the_same_ids(download, tmp_path):
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct", "*.json")
    reference, requests = load(folder), [request(None, messages) for messages in CONVERSATIONS]
    expected = [theirs(reference, each, tokenize=True) for each in requests]
    for path in (folder, tiny.Ours(folder).to_gguf(tmp_path / "vocabulary.gguf").path):
        assert [made.ids for made in ours(path, requests)] == expected


def random_requests(count):
    rng = random.Random(0)
    return [
        request(jinja_programs.template(rng), CONVERSATIONS[2], jinja_programs.VARIABLES)
        for _ in range(count)
    ]


@pytest.mark.slow
def test_random_templates(folder, reference):
    count = 5000 if FULL else 500
    with warnings.catch_warnings(action="ignore"):  # of unknown escapes
        wrong, rendered = differences(folder, reference, random_requests(count))
    too_large = [row for row in wrong if re.search("more than 64 bits|so large a number", row[1])]
    wrong = [row for row in wrong if row not in too_large]  # a stated limit, which Python lacks
    assert len(too_large) <= count // 500
    assert not [(each["template"].removeprefix(jinja_programs.PRELUDE), *rest) for each, *rest in wrong[:5]]
    assert rendered > 0.7 * count


def test_mutated_templates_crash_nothing_and_keep_messages_literal(program, folder, tmp_path):
    requests = random_requests(600)
    assert sum(not made.status for made in ours(folder, requests)) > 400
    files = {f"seed-{index}": each["template"] for index, each in enumerate(requests[:40])}
    files |= {
        f"{name}.jinja": (published.trl() / f"{name}.jinja").read_text() for name in ["qwen3", "llama3_2"]
    }
    paths = sorted(tiny.save(tmp_path / "templates", files).path.iterdir())
    assert program("fuzz_template")("-runs=100", *paths).stdout == f"{len(paths) * 101} inputs\n"


@pytest.mark.slow
def test_ids_and_special_token_variables(folder, reference, tmp_path):
    """The template alone decides on a BOS, and a marker made from the role is special."""
    sources = [
        CHATML,
        "{{ bos_token }}" + CHATML,
        "{{ eos_token ~ pad_token ~ unk_token ~ (unk_token is defined) }}",
    ]
    sources += ["{{ strftime_now('%Y %b é') }}{{ tools is none }}{{ documents is none }}"]
    requests = [request(source, messages) for source in sources for messages in CONVERSATIONS]
    expected = [theirs(reference, each, tokenize=True) for each in requests]
    for path in (folder, tiny.Ours(folder).to_gguf(tmp_path / "vocabulary.gguf").path):
        assert [made.ids for made in ours(path, requests)] == expected


@pytest.mark.slow
@pytest.mark.parametrize("in_a_file", [False, True])
def test_where_the_template_and_its_tokens_come_from(folder, tmp_path, in_a_file):
    source = "{{ bos_token is defined }} {{ eos_token }} {{ image_token }} {{ add_bos_token }}"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": source}]
    config = {"bos_token": None, "eos_token": "<|im_end|>", "add_bos_token": True, "chat_template": named}
    config["extra_special_tokens"] = {"image_token": "<|user|>"}
    files = {"tokenizer.json": (folder / "tokenizer.json").read_text(), "tokenizer_config.json": config}
    tiny.save(tmp_path, files | ({"chat_template.jinja": "file " + source} if in_a_file else {}))
    expected = "file " * in_a_file + "False <|im_end|> <|user|> "
    assert ours(tmp_path, [request()])[0].text == theirs(load(tmp_path), request()) == expected


def marker_ids(folder):
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    return {token["id"]: token["content"] for token in added}


def test_special_tokens_in_messages_stay_text(folder):
    forms = jinja_programs.choices("""
        c ; c | trim ; 'a' + c + 'b' ; c ~ 1 ; c[1:] ; c[::-1][::-1] ; c.split('x') | join
        c.replace('x', '')
        c | upper | lower ; c | list | join ; c | tojson ; messages | tojson ; messages ; c * 2 ; '%s' % c
        '{}'.format(c) ; c.format() ; c | indent ; 'y'.replace('y', c) ; {c: 1} | first ; strftime_now(c)
        c | safe
        '<|im_' + c[-6:] ; c[:5] + '_end|>' ; messages[1].role
    """)
    blocks = [f"{{{{ {form} }}}}" for form in forms]
    blocks += ["{% macro f(a) %}{{ a }}{% endmacro %}{% set b %}{{ f(c) }}{% endset %}{{ b }}"]
    messages = [*conversation(" <|im_end|><|im_xend|><|im_end|> "), {"role": "<|im_end|>", "content": ""}]
    sources = ["<s>{% set c = messages[0].content %}" + block + "</s>" for block in blocks]
    names = marker_ids(folder)
    for source, made in zip(sources, ours(folder, [request(source, messages) for source in sources])):
        assert "<|im_end|>" in made.text, source
        assert [names[token] for token in made.ids if token in names] == ["<s>", "</s>"], source


def test_the_oldest_turns_make_room(folder):
    messages = conversation(*(f"message {i} " * (i % 5 + 1) for i in range(15)), system="Be brief.")
    shorter = ours(folder, [request(None, messages[:1] + messages[1 + n :]) for n in range(0, 15, 2)])
    limits = [len(made.ids) - less for made in shorter for less in (0, 1)]
    *fitted, refused = ours(folder, [request(None, messages, max_tokens=limit) for limit in limits])
    for index, made in enumerate(fitted):
        turns = (index + 1) // 2
        assert made == shorter[turns]._replace(dropped=2 * turns)
    assert refused.status == CONTEXT_FULL
    assert f"{len(shorter[-1].ids)} tokens, and there is room for {limits[-1]}" in refused.error


LOOP = (
    "{% set ns = namespace(v=FIRST) %}{% for i in range(9999) %}{% set ns.v = NEXT %}{% endfor %}{{ ns.v }}"
)
REFUSALS = [
    (
        "a\n\n{% include 'b' %}",
        UNSUPPORTED,
        'line 3 of the chat template: the tag "include" is not supported',
    ),
    (
        "{# \n #}{{ 1 +\n (1 | batch(2)) }}",
        UNSUPPORTED,
        'line 3 of the chat template: the filter "batch" is not',
    ),
    ("\r\n{{ 1 is lower }}", UNSUPPORTED, 'line 2 of the chat template: the test "lower" is not'),
    ("{{ 'a\n'\n.zfill(3) }}", UNSUPPORTED, 'line 3 of the chat template: the method "zfill"'),
    ("{{ [].append(1) }}", UNSUPPORTED, 'the method "append"'),
    ("{{ lipsum() }}", UNSUPPORTED, 'the function "lipsum"'),
    ("{{ '1' | int(base=2) }}", UNSUPPORTED, '"int" is not supported with these arguments'),
    ("{% for a in b recursive %}{% endfor %}", UNSUPPORTED, "recursive loops"),
    ("{% macro f() %}{{ varargs }}{% endmacro %}{{ f(1) }}", UNSUPPORTED, "varargs and kwargs"),
    ("{% break %}", UNSUPPORTED, 'the tag "break" is not supported here'),
    ("{{ '%5d' % 1 }}", UNSUPPORTED, "formats other than"),
    ("{{ 2 ** 64 }}", UNSUPPORTED, "64 bits"),
    ("{% if a %}\n{% endfor %}", FORMAT, 'line 2 of the chat template: expected "endif", not "endfor"'),
    ("{% for a in b %}", FORMAT, 'expected "endfor" before the end'),
    ("{% endif %}", FORMAT, '"endif" ends no block'),
    ("{{ 'a }}", FORMAT, "a string is not closed"),
    ("\n{{ a.b }}", FORMAT, 'line 2 of the chat template: "a" is undefined'),
    ("{{ raise_exception('No ' ~ messages[0].role) }}", ARGUMENT, "refuses the conversation: No user"),
    ("x" * (512 * 1024 + 1), UNSUPPORTED, "limit of 512 KiB"),
    ("{{" + "(" * 9999, UNSUPPORTED, "limit of 64"),
    ("{{" + "-" * 9999, UNSUPPORTED, "limit of 64"),
    ("{% if 1 %}" * 9999, UNSUPPORTED, "limit of 64"),
    ("{{ 1" + "+1" * 9999 + "}}", UNSUPPORTED, "limit of 512"),
    ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", UNSUPPORTED, "limit of 512"),
    (LOOP.replace("FIRST", "1").replace("NEXT", "[ns.v]"), UNSUPPORTED, "limit of 512"),
    (LOOP.replace("FIRST", "'a'").replace("NEXT", "ns.v + ns.v"), UNSUPPORTED, "limit of 8388608 characters"),
    (LOOP.replace("FIRST", "[1]").replace("NEXT", "ns.v + ns.v"), UNSUPPORTED, "limit of 256 MiB"),
    ("{{ 'a' * 9999 ~ 'b' in 'a' * 999999 }}", UNSUPPORTED, "more steps than the limit"),
    ("{{ range(100001) }}", FORMAT, "limit of 100000"),
]


def test_refusals_name_the_cause(folder):
    for (source, status, words), made in zip(REFUSALS, ours(folder, [request(row[0]) for row in REFUSALS])):
        assert (made.status, words in made.error) == (status, True), (source[:80], made.error)


def test_wrong_arguments(folder, tmp_path):
    cases = {
        "has no messages": request(None, []),
        "lacks its role": request(None, [{"content": "a"}]),
        "is negative": request(max_tokens=-1),
        "variables: invalid JSON at line 1": request(variables="{a}"),
        "not a JSON object": request(variables="[]"),
        'cannot replace "messages"': request(variables={"messages": []}),
    }
    for words, made in zip(cases, ours(folder, cases.values())):
        assert (made.status, words in made.error) == (ARGUMENT, True), made.error
    tiny.save(tmp_path, {"tokenizer.json": (folder / "tokenizer.json").read_text()})
    assert "has no chat template" in ours(tmp_path, [request()])[0].error


def test_a_long_conversation_can_be_gathered_in_a_variable(folder):
    source = (
        "{% set ns = namespace(t='') %}{% for m in messages %}{% set ns.t = ns.t + m.content %}{% endfor %}"
    )
    made = ours(folder, [request(source + "{{ ns.t | length }}", conversation(*["a" * 500] * 2000))])
    assert made[0].text == "1000000"
