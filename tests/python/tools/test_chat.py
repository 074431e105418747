"""`lapilli chat`: for one turn, through a pipe, and on a pseudo-terminal."""

import ctypes
import json
import os
import re
import select
import signal
import subprocess
import termios
import time

import pytest
from prerequisites import missing
from tiny_models import reference_greedy, tiny_model
from tokenizers import Tokenizer

TEMPLATE = "{{ bos_token }}{{ note }}{% for m in messages %}[{{ m.role }}]{{ m.content }}<|eot_id|>"
TEMPLATE += "{% endfor %}[assistant]"
EXACT = ["--device", "cpu", "--kernels", "reference", "--threads", 1, "--temp", 0, "--ignore-eos"]
SHORT = [*EXACT, "-n", 4, "--json"]
END_OF_TURN = 258


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = model.write_hugging_face(tmp_path_factory.mktemp("chat"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def messages_of(folder):
    """The roles and contents in an answer's prompt."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def read(answer):
        text = tokenizer.decode(answer["prompt_tokens"], skip_special_tokens=False)
        return re.findall(r"\[(system|user|assistant)\](.*?)<\|eot_id\|>", text, re.DOTALL)

    return read


def answers(done):
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


@pytest.mark.slow
def test_one_turn_equals_transformers(lapilli, model, folder):
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "/bye é"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False, note=7)
    words = ["chat", folder, *EXACT, "-n", 12, "--system", "Be brief.", "--variables", '{"note": 7}']
    (answer,) = answers(lapilli(*words, "-p", "/bye é", "--json"))
    assert answer["prompt_tokens"] == prompt
    assert answer["tokens"] == reference_greedy(model.reference, prompt, 12)
    assert set(answer) >= set(answers(lapilli("run", folder, *SHORT, "-p", "a"))[0])
    done = lapilli(*words, "-f", "-", stdin="/bye é".encode())
    assert done.stdout == answer["text"] + "\n"
    assert f"prompt: {len(prompt)} tokens" in done.stderr


def test_special_tokens_in_a_message_stay_text(lapilli, folder):
    (answer,) = answers(lapilli("chat", folder, *SHORT, "-p", "a<|eot_id|>b", "--system", "<|eot_id|>"))
    assert answer["prompt_tokens"].count(END_OF_TURN) == 2


def test_a_piped_conversation(lapilli, folder, messages_of):
    script = [
        *["one\r", "", " \t", '"""', "two", "", 'lines"""', "/set system Be kind.", "/usr/bin is", "/clear"],
        *['/set system """a', 'b"""', "/set parameter num_predict 2", " /clear", "/bye", "never"],
    ]
    first, second, third, last = answers(lapilli("chat", folder, *SHORT, stdin="\n".join(script).encode()))
    assert messages_of(second) == [("user", "one"), ("assistant", first["text"]), ("user", "two\n\nlines")]
    assert first["reused_tokens"] == 0
    assert second["reused_tokens"] >= len(first["prompt_tokens"])
    assert messages_of(third)[::5] == [("system", "Be kind."), ("user", "/usr/bin is")]
    assert messages_of(last) == [("system", "a\nb"), ("user", " /clear")]
    assert len(last["tokens"]) == 2


@pytest.fixture(scope="module")
def long_chat(lapilli, folder):
    lines = [f"message {i}" for i in range(8)] + ["long " * 34]
    words = [*SHORT, "--ctx", 220, "-n", 8, "--system", "Stay."]
    return lines, lapilli("chat", folder, *words, stdin="\n".join(lines).encode())


@pytest.mark.slow
def test_a_reused_cache_changes_no_answer(model, long_chat):
    for turn in answers(long_chat[1]):
        assert turn["tokens"] == reference_greedy(model.reference, turn["prompt_tokens"], 8)


def test_a_full_context_drops_the_oldest_turns(long_chat, messages_of):
    lines, done = long_chat
    turns, forgotten = answers(done), 0
    for index, turn in enumerate(turns):
        forgotten += turn["dropped_messages"]
        assert messages_of(turn)[0] == ("system", "Stay.")
        assert [text for _, text in messages_of(turn)[1::2]] == lines[forgotten // 2 : index + 1]
        assert len(turn["tokens"]) == 8
    notes = re.findall(r"the oldest (\d+) messages are forgotten", done.stderr)
    assert len(turns) == 9 and len(notes) >= 2 and sum(map(int, notes)) == forgotten == 16


def test_failures(lapilli, model, folder, tmp_path):
    bare = model.write_hugging_face(tmp_path / "bare")
    for name, text in {
        "good": "\ufeff{{ messages[0].content }}!\r\n",
        "bad": "\n{% include 'a' %}",
        "empty": "",
    }.items():
        (tmp_path / name).write_text(text)
    cases = {
        "has no chat template; use an instruction-tuned model, give --template": [bare],
        'line 2 of the chat template: the tag "include"': [folder, "--template", tmp_path / "bad"],
        "is empty or is not text": [folder, "--template", tmp_path / "empty"],
        "cannot open": [folder, "--template", tmp_path / "missing"],
        "variables: invalid JSON": [folder, "--variables", "{a}"],
        "there is room for 16": [folder, "--ctx", 16, "-p", "a long message"],
        "not valid UTF-8": [folder],
    }
    for words, arguments in cases.items():
        done = lapilli("chat", *arguments, *SHORT, stdin=b"\xff\n", status=1)
        assert words in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
    assert "no command '/what'" in lapilli("chat", folder, *SHORT, stdin=b"/what\n", status=1).stderr
    (answer,) = answers(lapilli("chat", bare, *SHORT, "--template", tmp_path / "good", "-p", "Hi"))
    assert len(answer["prompt_tokens"]) == 3


@pytest.mark.slow
def test_smollm2_remembers_and_reuses_its_cache(lapilli, smollm2):
    script = b"My name is Ada. Say hello.\nWhat is my name?\n"
    first, second = answers(lapilli("chat", smollm2, "--device", "cpu", "--temp", 0, "--json", stdin=script))
    assert (first["stop"], second["stop"]) == ("stop_token", "stop_token")
    assert second["reused_tokens"] == len(first["prompt_tokens"]) + len(first["tokens"])
    assert "Ada" in second["text"]


class Terminal:
    """The program, with a pseudo-terminal as its controlling one."""

    def __init__(self, command, env):
        self.keys, self.far = os.openpty()
        self.screen = b""
        termios.tcsetwinsize(self.far, (24, 80))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.far)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)], env=os.environ | env, **streams
        )

    def type(self, keys):
        os.write(self.keys, keys.encode())
        return self

    def wait_for(self, pattern):
        """Gives the next match on the screen, and forgets all up to its end."""
        while not (found := re.search(pattern.encode(), self.screen)):
            assert select.select([self.keys], [], [], 60)[0], f"no {pattern!r} in {self.screen[-500:]!r}"
            self.screen += os.read(self.keys, 65536)
        self.screen = self.screen[found.end() :]
        return found[0]

    def answer(self):
        answer = json.loads(self.wait_for(r'\{"text".*\}\r\n'))
        self.wait_for(">>> ")
        return answer

    def end(self, status=0):
        assert self.process.wait(60) == status
        assert (
            termios.tcgetattr(self.far)[3] & termios.ICANON and termios.tcgetattr(self.far)[3] & termios.ECHO
        )


@pytest.fixture
def terminal(lapilli, folder, tmp_path):
    started = []

    def start(*options, editing=True, history=""):
        if editing:
            try:
                ctypes.CDLL("libedit.so.2")
            except OSError:
                missing("libedit is not installed")
        env = {
            "TERM": "xterm" if editing else "dumb",
            "LC_ALL": "C",
            "HOME": str(tmp_path),
            "XDG_STATE_HOME": "",
            "LAPILLI_HISTORY": str(history),
        }
        started.append(Terminal([lapilli.path, "chat", folder, *options], env))
        started[-1].wait_for(">>> ")
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        os.close(each.keys)
        os.close(each.far)


def test_editing_history_and_pasting(terminal, messages_of, tmp_path):
    history = tmp_path / "state" / "history"
    chat = terminal(*SHORT, history=history)
    left, up, home, rub_out = "\x1b[D", "\x1b[A", "\x01", "\x7f"
    assert messages_of(chat.type(f"wörd日{rub_out}{left}l{home}hello \r").answer()) == [
        ("user", "hello wörld")
    ]
    assert messages_of(chat.type(f"{up}!\r").answer())[-1] == ("user", "hello wörld!")
    chat.type("\x1b[200~/clear\r\tb\rc\x1b[201~").wait_for(r"\.\.\. c")
    assert messages_of(chat.type("d\r").answer())[-1] == ("user", "/clear\n\tb\ncd")
    chat.type("\x04").end()
    assert history.stat().st_mode & 0o777 == 0o600

    chat = terminal(*SHORT, history=history)
    assert messages_of(chat.type("\x12llo w\r").answer()) == [("user", "hello wörld!")]
    chat.process.terminate()
    chat.end(-signal.SIGTERM)


def test_no_history_is_kept_unasked_or_over_another_file(terminal, tmp_path):
    notes = tmp_path / "notes"
    notes.write_text("notes of my own")
    for history in "", notes:
        chat = terminal(*SHORT, history=history)
        chat.type("secret\r").answer()
        chat.type("/clear\r").wait_for("(?s)cleared.*>>> ")
        chat.type("\x04").end()
        assert list(tmp_path.iterdir()) == [notes] and notes.read_text() == "notes of my own"


def test_clear_empties_the_history(terminal, messages_of, tmp_path):
    history = tmp_path / "history"
    for editing in True, False:
        chat = terminal(*SHORT, history=history)
        chat.type("secret\r").answer()
        chat.type("\x04").end()
        assert "secret" in history.read_text()
        chat = terminal(*SHORT, history=history, editing=editing)
        chat.type("/clear\r").wait_for("(?s)cleared.*>>> ")
        assert history.read_text() == ""
        if editing:
            assert messages_of(chat.type("\x1b[A\x1b[Anew\r").answer()) == [("user", "new")]
        chat.type("\x04").end()
        assert "secret" not in history.read_text()


LONG_LINE = "stones " * 800 + "end"  # a terminal's own line editing holds 4 KiB


@pytest.mark.parametrize("editing", [True, False])
def test_a_long_paste_arrives_whole(terminal, editing):
    chat = terminal(*SHORT, "--ctx", 64, editing=editing)
    tokens = len(f"[user]{LONG_LINE}[assistant]") + 2
    for _ in range(2):  # the second is typed ahead
        chat.type(LONG_LINE + "\r")
    for _ in range(2):
        chat.wait_for(rf"\b{tokens} tokens")
    chat.wait_for(">>> ")
    chat.type("\x04").end()


def test_a_long_paste_arrives_whole_as_a_file(lapilli, folder):
    reader = Terminal([lapilli.path, "tokenize", folder, "--no-bos", "-f", "-"], {})
    while termios.tcgetattr(reader.far)[3] & termios.ICANON:
        assert reader.process.poll() is None
        time.sleep(0.01)
    ids = json.loads(reader.type(f"{LONG_LINE}\rab\x04\x04").wait_for(r"\[.*\]"))
    assert len(ids) == len(LONG_LINE) + 3
    reader.end()


def test_a_plain_terminal_erases(terminal, messages_of):
    chat = terminal(*SHORT, editing=False)
    assert messages_of(chat.type("no\x15one twö \x17to日\x7fo\r").answer()) == [("user", "one too")]
    chat.type("a\0b\r").wait_for("(?s)NUL.*>>> ")
    chat.type("\x04").end()


@pytest.mark.parametrize("editing", [True, False])
def test_ctrl_c_stops_the_answer_and_not_the_program(terminal, editing):
    chat = terminal(*EXACT, "--ctx", 200_000, editing=editing)
    chat.type("/set verbose\r").wait_for(">>> ")
    for _ in range(2):
        chat.type("go\r").wait_for(r"(?s)\r\n.{60}")  # the answer is streamed long before its end
        generated = chat.type("\x03").wait_for(r"generated: \d+")
        assert 0 < int(generated.split()[1]) < 100_000
        chat.wait_for(">>> ")
    chat.type("/bye").wait_for("/bye")
    chat.type("\x03").wait_for(">>> ")  # drops the line
    chat.type("/show info\r").wait_for(r"[1-9]\d+ of 200000 tokens are in use\s+\S*>>> ")
    chat.type("\x04").end()


def test_a_failure_on_a_terminal_ends_only_its_turn(terminal, messages_of):
    chat = terminal(*SHORT, "--ctx", 80)
    chat.type("one\r").answer()
    refusals = {
        "a" * 90: "room for 80",
        "/set parameter top_p 7": "from 0 to 1",
        "/set variables 1": "not a JSON",
    }
    for line, words in (refusals | {"/nothing": "no command", "/?": "/set system TEXT"}).items():
        chat.type(line + "\r").wait_for(f"(?s){words}.*>>> ")
    assert messages_of(chat.type("two\r").answer())[::2] == [("user", "one"), ("user", "two")]
    chat.type("/bye\r").end()
