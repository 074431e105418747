"""`lapilli serve` through the official openai client, against transformers."""

import json
import random
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import openai
import pytest
import torch
from harness import BUILD, ROOT, runner
from served import request, response, rest, serving
from tiny_models import TinyModel, reference_greedy, tiny_model
from transformers import AutoTokenizer

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client's word for plain completions

PROMPT = "Lapilli fall"
EXACT = ["--kernels", "reference"]
PLAIN = {"model": "any", "prompt": PROMPT, "temperature": 0}
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Où?"}]
CHAT = {"model": "any", "messages": MESSAGES, "temperature": 0, "max_tokens": 12}
TEMPLATE = (
    "{{ bos_token }}{{ motto }}{% for m in messages %}"
    "{% if m.role == 'system' and not loop.first %}{{ raise_exception('system comes first') }}{% endif %}"
    "{{ m.role }}: {{ m.content }}<|eot_id|>{% endfor %}{% if add_generation_prompt %}assistant: {% endif %}"
)
# In a context of this length, neither a prompt that fills it nor an answer ends within a test's patience.
VAST = 1 << 19
ENDLESS = PLAIN | {"max_tokens": VAST, "ignore_eos": True}


@pytest.fixture(scope="module")
def model():
    made = tiny_model(vocab_size=259, hidden_size=24, intermediate_size=40, num_attention_heads=2)
    made.weights["lm_head.weight"][256:] = 0  # so that no stop token comes by chance
    return made


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    path = model.write_hugging_face(tmp_path_factory.mktemp("serve") / "tiny")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (path / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": TEMPLATE}))
    return path


@pytest.fixture(scope="module")
def tokenizer(folder):
    return AutoTokenizer.from_pretrained(folder)


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, *EXACT, "--ctx", 128, "--max-body", 64) as running:
        yield running


@pytest.fixture(scope="module")
def truth(model, tokenizer):
    def greedy(prompt, count):
        ids = tokenizer.encode(prompt) if isinstance(prompt, str) else prompt
        return tokenizer.decode(reference_greedy(model.reference, ids, count))

    return greedy


def chat_ids(tokenizer, messages, **more):
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, **more)["input_ids"]


def complete(server, stream=False, **options):
    """The text, the reason for its end, and the usage."""
    if not stream:
        done = server.client.completions.create(**PLAIN | options)
        return done.choices[0].text, done.choices[0].finish_reason, done.usage
    options |= {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = server.client.completions.create(**PLAIN | options)
    assert not last.choices and {(c.id, c.usage) for c in chunks} == {(last.id, None)}
    assert all(c.choices[0].finish_reason is None for c in chunks[:-1])
    return "".join(c.choices[0].text for c in chunks), chunks[-1].choices[0].finish_reason, last.usage


def chat(server, stream=False, **options):
    if not stream:
        return server.client.chat.completions.create(**CHAT | options)
    usage = {"stream_options": {"include_usage": True}}
    with server.client.chat.completions.stream(**CHAT | usage | options) as events:
        return events.until_done().current_completion_snapshot


both_ways = pytest.mark.parametrize("stream", [False, True])


@both_ways
def test_a_completion(server, truth, tokenizer, stream):
    ids = tokenizer.encode(PROMPT)
    for prompt in [PROMPT, [PROMPT], ids, [ids]]:
        text, reason, usage = complete(server, stream, prompt=prompt)
        assert (text, reason) == (truth(PROMPT, 16), "length")
        assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (13, 16, 29)
    assert complete(server, stream, max_tokens=1000)[2].total_tokens == 129


@both_ways
def test_a_chat(server, truth, tokenizer, stream):
    ids, done = chat_ids(tokenizer, MESSAGES), chat(server, stream)
    message = done.choices[0].message
    assert (message.role, message.content, done.model) == ("assistant", truth(ids, 12), "tiny")
    assert (done.usage.prompt_tokens, done.choices[0].finish_reason) == (len(ids), "length")
    turns = [*MESSAGES, message.model_dump(), {"role": "user", "content": "And?"}]
    later = chat(server, stream, messages=turns)
    assert later.choices[0].message.content == truth(chat_ids(tokenizer, turns), 12)
    assert later.usage.prompt_tokens_details.cached_tokens >= len(ids)


def test_other_forms_of_a_chat(server, truth, tokenizer):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    done = chat(
        server,
        messages=[{"role": "developer", "content": "x"}, {"role": "user", "content": parts}],
        max_tokens=None,
        max_completion_tokens=9,
        extra_body={"chat_template_kwargs": {"motto": 'a"b'}},
    )
    same = [{"role": "system", "content": "x"}, {"role": "user", "content": "one\ntwo"}]
    assert done.choices[0].message.content == truth(chat_ids(tokenizer, same, motto='a"b'), 9)
    plain, special = (chat(server, messages=[{"role": "user", "content": c}]) for c in ["abcd", "</s>"])
    assert special.usage.prompt_tokens == plain.usage.prompt_tokens


@pytest.mark.slow
def test_a_shared_prefix_is_reused(server, truth):
    complete(server, prompt="abcdefgh")
    for prompt, cached in [("abcdXY", 5), ("abcdXY", 6), ("ab", 2), ("z", 1)]:
        text, _, usage = complete(server, prompt=prompt)
        assert (text, usage.prompt_tokens_details.cached_tokens) == (truth(prompt, 16), cached)


@both_ways
def test_stop_strings(server, truth, stream):
    whole = truth(PROMPT, 60)
    at = next(
        i for i in range(8, len(whole)) if "\0" not in whole[i : i + 3] and whole.find(whole[i : i + 3]) == i
    )
    stop, near = whole[at : at + 3], whole[-2:] + "☃"
    for stops in [stop, [near, "", stop]]:
        assert complete(server, stream, max_tokens=60, stop=stops)[:2] == (whole[:at], "stop")
    assert complete(server, stream, max_tokens=60, stop=[stop[:2] + "☃", near])[:2] == (whole, "length")


def test_a_stop_token_and_a_model_without_a_template(model, tokenizer, tmp_path):
    tokens = reference_greedy(model.reference, tokenizer.encode(PROMPT), 4)
    model.write_hugging_face(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": tokens[3]}))
    with serving(tmp_path, *EXACT) as server:
        for stream in [False, True]:
            assert complete(server, stream)[:2] == (
                tokenizer.decode(tokens[: tokens.index(tokens[3])]),
                "stop",
            )
        with pytest.raises(openai.BadRequestError, match="template"):
            chat(server)


def test_another_template_and_the_space_that_starts_an_answer(model, tmp_path):
    """All logits are equal, so the answer is token 0, which is made the space."""
    flat = TinyModel(model.config, model.weights | {"lm_head.weight": model.weights["lm_head.weight"] * 0})
    file = flat.write_hugging_face(tmp_path) / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    tokenizer["model"]["vocab"] |= {"Ġ": 0, "!": tokenizer["model"]["vocab"]["Ġ"]}
    file.write_text(json.dumps(tokenizer))
    (tmp_path / "other").write_text("{{ messages[-1].content }}")
    with serving(tmp_path, "--template", tmp_path / "other") as server:
        done = chat(server, messages=MESSAGES[1:], max_tokens=3)
        assert (done.choices[0].message.content, done.usage.prompt_tokens) == ("  ", len("Où?".encode()))
        assert complete(server, max_tokens=3)[0] == "   "


@pytest.mark.slow
def test_sampling_is_as_in_run(server, lapilli, folder):
    words = [
        "--seed",
        5,
        "--temp",
        1.5,
        "--top-k",
        9,
        "--top-p",
        0.8,
        "--min-p",
        0.01,
        "--repeat-penalty",
        1.2,
    ]
    ran = lapilli("run", folder, "-p", PROMPT, "-n", 16, "--device", "cpu", "--json", *EXACT, *words)
    options = {
        "temperature": 1.5,
        "top_p": 0.8,
        "extra_body": {"top_k": 9, "min_p": 0.01, "repeat_penalty": 1.2},
    }
    assert complete(server, seed=5, **options)[0] == json.loads(ran.stdout)["text"]
    assert len({complete(server, seed=seed, **options)[0] for seed in [5, -5, 2**63 - 1, None, None]}) == 5
    assert complete(server, temperature=2, top_p=0)[0] == complete(server)[0]


def penalized(model, ids, count, presence, frequency):
    """Greedy tokens by OpenAI's formula, each with the model's own log-probabilities."""
    uses, steps = torch.zeros(259), []
    for _ in range(count):
        logits = torch.tensor(model.logits(ids + [token for token, _ in steps], 1)[0])
        token = int((logits - frequency * uses - presence * (uses > 0)).argmax())
        uses[token] += 1
        steps.append((token, logits.log_softmax(0)))
    return steps


def own_bytes(tokenizer, token):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    return [{c: byte for byte, c in bytes_to_unicode().items()}[tokenizer.convert_ids_to_tokens(int(token))]]


@both_ways
def test_chat_logprobs_and_penalties(server, model, tokenizer, stream):
    steps = penalized(model, chat_ids(tokenizer, MESSAGES), 24, -2, 0.9)
    assert any(token != logprobs.argmax() for token, logprobs in steps)
    options = {"max_tokens": 24, "presence_penalty": -2, "frequency_penalty": 0.9}
    choice = chat(server, stream, logprobs=True, top_logprobs=3, **options).choices[0]
    assert choice.message.content == chat(server, **options).choices[0].message.content
    for entry, (token, logprobs) in zip(choice.logprobs.content, steps, strict=True):
        for given, expected in zip([entry, *entry.top_logprobs], [token, *logprobs.topk(3)[1]], strict=True):
            assert given.bytes == own_bytes(tokenizer, expected)
            assert given.logprob == pytest.approx(float(logprobs[expected]), abs=1e-4)


@pytest.mark.parametrize("alternatives", [0, 2])
def test_plain_logprobs(server, model, tokenizer, alternatives):
    def name(token):
        (byte,) = own_bytes(tokenizer, token)
        return chr(byte) if byte < 128 else f"bytes:\\x{byte:02x}"

    steps = penalized(model, tokenizer.encode(PROMPT), 16, 0, 0)
    given = server.client.completions.create(**PLAIN, logprobs=alternatives).choices[0].logprobs
    assert given.tokens == [name(token) for token, _ in steps]
    assert given.token_logprobs == pytest.approx(
        [float(logprobs[token]) for token, logprobs in steps], abs=1e-4
    )
    for top, (token, logprobs) in zip(given.top_logprobs, steps, strict=True):
        expected = {name(t): float(logprobs[t]) for t in [token, *logprobs.topk(alternatives)[1]]}
        assert top == pytest.approx(expected, abs=1e-4)
    starts = [own_bytes(tokenizer, token)[0] >> 6 != 2 for token, _ in steps]
    assert given.text_offset == [sum(starts[:i]) for i in range(16)]


@pytest.mark.full
def test_a_gpu_gives_the_hosts_answers_also_after_a_cancellation(vulkan, tmp_path):
    """The vocabulary is large enough for a shortlist."""
    folder, answers = tiny_model(vocab_size=4096).write_hugging_face(tmp_path), []
    for device in ["cpu", vulkan]:
        with serving(folder, *EXACT, "--device", device, "--strict", "--ctx", 8192) as server:
            with server.send(request(ENDLESS | {"stream": True, "logprobs": 0})) as connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
            options = {"max_tokens": 300, "extra_body": {"ignore_eos": True}}
            penalties = [{}, {"presence_penalty": 2}, {"frequency_penalty": 1}, {"presence_penalty": -1}]
            answers.append([complete(server, **options, **penalty)[0] for penalty in penalties])
    assert answers[0] == answers[1] and len(set(answers[0])) > 2


def test_the_model_list(server):
    assert [model.id for model in server.client.models.list()] == ["tiny"]
    assert server.client.models.retrieve("tiny").context_length == 128
    assert server.facts["host"] == "127.0.0.1"


def test_parameters_that_ask_for_nothing(server):
    off = {"n": 1, "tools": [], "tool_choice": "auto", "logit_bias": {}, "store": False, "audio": None}
    off |= {"response_format": {"type": "text"}, "user": "me", "logprobs": False, "stop": None}
    assert chat(server, **off).choices == chat(server).choices
    assert complete(server, echo=False, best_of=1, suffix="", stop=[])[0] == complete(server)[0]


def test_parameters_that_change_nothing(server):
    harmless = {
        "messages": [message | {"name": "Ann"} for message in MESSAGES],
        "service_tier": "flex",
        "store": True,
        "verbosity": "medium",
        "prediction": {"type": "content", "content": "x"},
        "stream_options": {"include_obfuscation": True},
        "prompt_cache_retention": "24h",
        "extra_body": {"prompt_cache_options": {"mode": "explicit"}},
    }
    assert chat(server, **harmless).choices == chat(server).choices


def test_a_seed_keeps_all_its_bits(server, lapilli, folder):
    seeds = [0, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), -(2**53) - 1, 2**64 - 2, -1]
    texts = [complete(server, seed=seed, temperature=2)[0] for seed in seeds]
    assert len(set(texts)) == len(seeds)
    for seed, text in zip(seeds, texts, strict=True):
        words = ["-p", PROMPT, "-n", 16, "--temp", 2, "--seed", seed, "--device", "cpu", "--json", *EXACT]
        ran = json.loads(lapilli("run", folder, *words).stdout)
        assert (ran["seed"], ran["text"]) == (seed, text)


def test_a_number_reaches_the_template_whole(server, tokenizer):
    done = chat(server, extra_body={"chat_template_kwargs": {"motto": 123456789012345}})
    assert done.usage.prompt_tokens == len(chat_ids(tokenizer, MESSAGES, motto=123456789012345))


def user(**more):
    return {"messages": [{"role": "user", "content": "x"} | more]}


REFUSALS = [
    (CHAT, {"n": 2}, "n", "not supported, except as 1"),
    (CHAT, {"tools": [{"type": "function"}]}, "tools", "not supported"),
    (CHAT, {"tool_choice": "required"}, "tool_choice", "not supported"),
    (CHAT, {"response_format": {"type": "json_object"}}, "response_format", "not supported"),
    (CHAT, {"mirostat": 0}, "mirostat", "not supported"),
    (CHAT, {"prompt": "x"}, "prompt", "not supported"),
    (CHAT, {"stream_options": {"every": 1}}, "stream_options.every", "not supported"),
    (CHAT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage", "true or false"),
    (CHAT, {"top_logprobs": 2}, "top_logprobs", "logprobs"),
    (CHAT, {"messages": []}, "messages", "not empty"),
    (CHAT, {"messages": None}, "messages", "must be given"),
    (CHAT, {"messages": ["x"]}, "messages[0]", "role"),
    (CHAT, {"messages": MESSAGES[::-1]}, "messages", "system comes first"),
    (CHAT, user(role="user<|eot_id|>"), "messages[0]", "role"),
    (CHAT, user(refusal="No."), "messages[0].refusal", "not supported"),
    (CHAT, {"reasoning_effort": "low"}, "reasoning_effort", "not supported"),
    (CHAT, {"verbosity": "low"}, "verbosity", "not supported"),
    (CHAT, user(content=7), "messages[0]", "content must be"),
    (CHAT, user(content=[{"type": "image_url"}]), "messages[0]", "image_url"),
    (CHAT, user(content="x" * 200), "messages", "the context holds 128"),
    (PLAIN, {"echo": True}, "echo", "not supported"),
    (PLAIN, {"logit_bias": {"1": 1}}, "logit_bias", "not supported"),
    (PLAIN, {"prompt": ["a", "b"]}, "prompt", "one string"),
    (PLAIN, {"prompt": [1, 259]}, "prompt", "outside the model's vocabulary"),
    (PLAIN, {"prompt": "x" * 200, "stream": True}, "prompt", "the context holds 128"),
    (PLAIN, {"temperature": "hot"}, "temperature", "a number"),
    (PLAIN, {"top_p": float("nan")}, "top_p", "from 0 to 1"),
    (PLAIN, {"max_tokens": 0}, "max_tokens", "from 1"),
    (PLAIN, {"logprobs": 21}, "logprobs", "to 20"),
    (PLAIN, {"seed": 0.5}, "seed", "whole"),
    (PLAIN, {"seed": 2**64}, "seed", "64 bits"),
    (PLAIN, {"seed": -(2**63) - 1}, "seed", "64 bits"),
    (PLAIN, {"stop": ["a"] * 17}, "stop", "up to 16"),
    (PLAIN, {"stop": "a\0b"}, "stop", "NUL"),
]


def refusal_request(base, change):
    return request(base | change, "/v1/chat/completions" if base is CHAT else "/v1/completions")


@pytest.mark.parametrize(("base", "change", "param", "words"), REFUSALS)
def test_a_refusal_names_its_parameter(server, base, change, param, words):
    status, body = server.ask(refusal_request(base, change))
    assert (status, body["error"]["param"], body["error"]["type"]) == (400, param, "invalid_request_error")
    assert words in body["error"]["message"]
    assert (body["error"]["code"] == "context_length_exceeded") == ("context holds" in words)


CHUNKED = b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
MALFORMED = [
    (request(b""), 400, "empty"),
    (request(b'{"prompt": "x"'), 400, "cut short"),
    (request(b'{"prompt": "\xff"}'), 400, "UTF-8"),
    (request(b"[]"), 400, "object"),
    (request(b"[" * 9999), 400, "nests"),
    (request(b" " * 300_000), 413, "64 KiB"),
    (CHUNKED + (b"8000\r\n" + b" " * 0x8000 + b"\r\n") * 3, 413, "64 KiB"),
    (CHUNKED + b"f" * 30 + b"\r\n", 413, "64 KiB"),
    (CHUNKED + b"-1\r\n", 400, "not a number"),
    (CHUNKED + b"1\r\nab\r\n", 400, "longer than it says"),
    (request(PLAIN, head="A: b\r\n" * 3000), 431, "16384"),
    (request(PLAIN, head="Transfer-Encoding: chunked\r\n"), 400, "twice"),
    (request(PLAIN, head="no colon\r\n"), 400, "NAME: VALUE"),
    (request(PLAIN, head="Origin: https://example.com\r\n"), 403, "API key"),
    (request(PLAIN, "/v1/embeddings"), 404, "/v1/embeddings"),
    (b"GET /v1/completions HTTP/1.1\r\n\r\n", 405, "takes POST"),
    (request(PLAIN, head="A: \0\r\n"), 400, "NAME: VALUE"),
    (b"GET /health HTTP/2.0\r\n\r\n", 400, "first line"),
    (b"hello\r\n", 400, "first line"),
    (b"\x16\x03\x01\x02\x00\x01", 400, "TLS"),
]


@pytest.mark.parametrize(("data", "status", "words"), MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_request(server, data, status, words):
    given, body = server.ask(data)
    assert given == status and words in body["error"]["message"]


def test_the_forms_of_http(server, truth):
    body, expected = json.dumps(PLAIN).encode(), truth(PROMPT, 16)
    chunks = b"5;a=b\r\n%s\r\n%X\r\n%s\r\n0\r\nA: b\r\n\r\n" % (body[:5], len(body) - 5, body[5:])
    with server.send(request(body, head="expect: 100-continue\r\n")[: -len(body)]) as connection:
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        for data in [body, CHUNKED + chunks, b"\r\n" + request(body, "/v1/completions?a=b")]:
            for byte in data:
                connection.send(bytes([byte]))
            assert response(connection)[1]["choices"][0]["text"] == expected
    upgrade = "Empty:\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"  # as Java's client sends
    assert server.ask(request(body, head=upgrade))[1]["choices"][0]["text"] == expected
    assert server.ask(request(body, head="Empty:\r\nOrigin: x\r\n"))[0] == 403
    pipeline = (
        request(body) + b"GET /health HTTP/1.1\n\n" * 999 + b"HEAD /health HTTP/1.1\nConnection: close\n\n"
    )
    with server.send(pipeline) as connection:
        answers = rest(connection).split(b"HTTP/1.1 200 OK")
    assert len(answers) == 1002 and b"choices" in answers[1] and answers[-1].endswith(b"\r\n\r\n")
    with server.send(request(PLAIN | {"stream": True}, version="1.0")) as connection:
        *events, done, end = rest(connection).split(b"\r\n\r\n")[1].split(b"\n\n")
    assert "".join(json.loads(event[6:])["choices"][0]["text"] for event in events) == expected
    assert (done, end) == (b"data: [DONE]", b"")


def test_damaged_requests_leave_it_serving(server, truth):
    chance = random.Random(1)
    seeds = [refusal_request(CHAT, {"stop": ["a"], "logprobs": True}), CHUNKED + b"2\r\n{}\r\n0\r\n\r\n"]
    for _ in range(400):
        data = bytearray(chance.choice(seeds))
        at = chance.randrange(len(data))
        data[at : at + chance.choice([1, 1, 9])] = chance.choice(
            [b"", *(bytes([c]) for c in b'\0\r\n :"9[{\xff')]
        )
        with server.send(data) as connection:
            connection.shutdown(socket.SHUT_WR)
            assert rest(connection)[:10] in [b"", b"HTTP/1.1 2", b"HTTP/1.1 4"]
    assert complete(server)[0] == truth(PROMPT, 16)


@pytest.mark.parametrize(
    ("options", "env"),
    [(["--api-key", "sesame"], "other"), pytest.param([], "sesame", marks=pytest.mark.slow)],
)
def test_an_api_key(folder, options, env):
    with serving(folder, *options, env={"LAPILLI_API_KEY": env}) as server:
        assert server.client_with("sesame").completions.create(**PLAIN).usage.completion_tokens == 16
        for key in ["other", "sesam", "sesamesesame", "Sesame"]:
            with pytest.raises(openai.AuthenticationError, match="missing or wrong"):
                server.client_with(key).models.list()
        assert server.ask(request(PLAIN)[:-1])[0] == 401  # before the body has come
        assert server.requests() == 0


def test_what_keeps_it_from_starting(server, lapilli, folder, tmp_path):
    assert (
        "cannot listen on port" in lapilli("serve", folder, "--port", server.facts["port"], status=1).stderr
    )
    assert "key is empty" in lapilli("serve", folder, "--port", 0, "--api-key", "", status=1).stderr
    done = lapilli("serve", folder, "--port", 0, env={"LAPILLI_API_KEY": ""}, status=1, timeout=60)
    assert "key is empty" in done.stderr and "LAPILLI_API_KEY" in done.stderr
    for name in ["libevent_core-2.1.so.7", "libevent_core.so"]:
        (tmp_path / name).write_text("no library")
    done = lapilli("serve", folder, "--port", 0, env={"LD_LIBRARY_PATH": str(tmp_path)}, status=1)
    assert "needs libevent" in done.stderr


@pytest.fixture(scope="module")
def vast(folder):
    options = ["--ctx", VAST, "--batch", 32, "--queue", 2, "--timeout", 2]
    with serving(folder, *options) as running:
        yield running


@both_ways
@pytest.mark.parametrize("prompt", [PROMPT, "x" * (VAST - 9)], ids=["decode", "prefill"])
def test_leaving_cancels(vast, truth, stream, prompt):
    with vast.send(request(ENDLESS | {"stream": stream, "prompt": prompt})) as connection:
        if stream and prompt == PROMPT:
            assert connection.recv(12) == b"HTTP/1.1 200"
        else:
            vast.wait_for(1)
            time.sleep(0.2)
    assert complete(vast, max_tokens=1)[0] == truth(PROMPT, 1)


@pytest.mark.parametrize("behind", [1, 2000, 200_000])
def test_leaving_cancels_whatever_is_pipelined(vast, behind):
    with vast.send(request(ENDLESS) + b"GET /health HTTP/1.1\r\n\r\n" * behind):
        vast.wait_for(1)
    vast.wait_for(0)


@pytest.mark.parametrize("open_files", [1000, 64])
def test_idle_and_slow_connections_make_way(folder, open_files):
    program = ["prlimit", f"--nofile={open_files}", BUILD / "bin" / "lapilli"]
    with serving(folder, "--ctx", VAST, "--timeout", 9999, program=program) as server, ExitStack() as held:
        running = held.enter_context(server.send(request(ENDLESS)))
        server.wait_for(1)
        for number in range(min(open_files + 20, 600)):
            held.enter_context(server.send([b"", b"GET /hea", request(PLAIN)[:-1]][number % 3]))
        assert server.requests() == 1
        running.close()
        assert complete(server)[2].completion_tokens == 16


@pytest.mark.parametrize("change", ["cut", "rewritten"])
def test_a_model_that_changes_under_it(model, tmp_path, change):
    file = model.write_hugging_face(tmp_path) / "model.safetensors"
    whole = file.read_bytes()
    with serving(tmp_path) as server:
        complete(server)
        file.write_bytes(whole[:100] if change == "cut" else whole[:-4] + bytes(4))
        for data in b"GET /health HTTP/1.1\r\n\r\n", request(PLAIN):
            status, body = server.ask(data)
            assert (status, body["error"]["code"]) == (503, "model_changed")
            assert "file changed" in body["error"]["message"] and str(tmp_path) not in str(body)


def test_the_queue_is_bounded_and_forgets_those_who_leave(vast):
    with vast.send() as running, vast.send() as leaving, vast.send() as staying:
        for count, (connection, body) in enumerate(
            [(running, ENDLESS), (leaving, ENDLESS), (staying, PLAIN)]
        ):
            connection.sendall(request(body))
            vast.wait_for(count + 1)
        with pytest.raises(openai.InternalServerError, match="queue of 2 is full"):
            complete(vast)
        leaving.close()
        vast.wait_for(2)
        running.close()
        assert response(staying)[0] == 200


def test_a_stream_that_is_not_read_is_dropped(folder):
    with (
        serving(folder, "--ctx", VAST, "--name", "n" * 50_000, "--timeout", 9999) as server,
        server.send(request(ENDLESS | {"stream": True})) as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"
        server.wait_for(0)
        assert len(rest(connection)) < 64 << 20


def test_timeouts_are_for_clients_and_not_for_the_model(vast):
    with vast.send(request(ENDLESS)):
        vast.wait_for(1)
        with vast.send() as silent, vast.send(request(PLAIN)[:-1]) as stalled:
            assert response(stalled)[0] == 408 and rest(silent) == b""
        assert vast.requests() == 1
    vast.wait_for(0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_and_everyone_is_told(folder, number):
    with serving(folder, "--ctx", VAST) as server:
        stream = server.client.completions.create(**PLAIN, max_tokens=VAST, stream=True)
        with server.send(request(PLAIN)) as waiting, server.send():
            server.wait_for(2)
            server.process.send_signal(number)
            assert response(waiting)[0] == 503
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
            assert server.process.wait(60) == 0


def misbehave(server, chance):
    kind = chance.randrange(4)
    if kind == 0:
        data, status, _ = chance.choice(MALFORMED)
        assert server.ask(data)[0] == status
    elif kind == 1:
        base, change, param, _ = chance.choice(REFUSALS)
        assert server.ask(refusal_request(base, change))[1]["error"]["param"] == param
    else:
        data = request(ENDLESS | {"stream": chance.random() < 0.5, "logprobs": 2})
        with server.send(data[: chance.choice([20, -5, None, None])]):
            time.sleep(chance.random() / 500)


def test_fifty_clients_each_get_their_own_answer(server, truth, tokenizer):
    talks = [[{"role": "user", "content": f"I am {number}"}] for number in range(50)]
    prompts = [chat_ids(tokenizer, messages) for messages in talks]
    expected = [truth(ids, 6) for ids in prompts]
    assert len(set(expected)) > 10

    def client(number):
        chance = random.Random(number)
        misbehave(server, chance)
        text, _, usage = complete(server, number % 2, prompt=prompts[number], max_tokens=6)
        assert (text, usage.prompt_tokens) == (expected[number], len(prompts[number]))
        misbehave(server, chance)
        done = chat(server, number % 3 == 0, messages=talks[number], max_tokens=6)
        assert done.choices[0].message.content == expected[number]

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(client, range(50)))


@pytest.mark.slow  # sanitizers keep what is freed
def test_memory_is_flat_over_a_thousand_requests(folder):
    chance = random.Random(0)

    def after(count):
        for number in range(count):
            change = user(content="x" * chance.randrange(60)) | {"stream": number % 2 == 0, "logprobs": True}
            assert server.ask(refusal_request(CHAT, change))[0] == 200
            misbehave(server, chance)
        server.wait_for(0)
        return server.resident_kib(), server.descriptors()

    with serving(folder, "--ctx", 128, "--max-body", 64) as server:
        (memory, descriptors), (later_memory, later_descriptors) = after(300), after(1000)
    print(f"resident: {memory} KiB, and then {later_memory} KiB")
    assert later_memory - memory < 512 and later_descriptors <= descriptors + 2


@pytest.mark.slow
def test_the_benchmark_runs(server, lapilli, folder):
    words = [
        ROOT / "bench/serving.py",
        folder,
        "--lapilli",
        lapilli.path,
        "--threads",
        1,
        "--rounds",
        1,
        "--json",
    ]
    result = json.loads(runner(sys.executable)(*words).stdout)
    assert result["ratio"] == result["serve_tps"][0] / result["run_tps"][0] > 0
