"""Our prompts and transformers', many at a time."""

import json
from typing import NamedTuple

from harness import BUILD, runner

ARGUMENT, FORMAT, UNSUPPORTED, CONTEXT_FULL = 1, 3, 4, 7


class Prompt(NamedTuple):
    text: str | None = None
    ids: list | None = None
    dropped: int = 0
    status: int = 0
    error: str = ""


def conversation(*contents, system=None):
    turns = [{"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(contents)]
    return ([] if system is None else [{"role": "system", "content": system}]) + turns


def request(template=None, messages=None, variables=None, **options):
    messages = conversation("Hi") if messages is None else messages
    variables = variables if variables is None or isinstance(variables, str) else json.dumps(variables)
    return {"template": template, "messages": messages, "variables": variables, **options}


def ours(tokenizer, requests):
    def parse(line):
        first, rest = line.split(" ", 1)
        if first.startswith("!"):
            return Prompt(status=int(first[1:]), error=rest)
        text, *ids = rest.split()
        return Prompt(bytes.fromhex(text[1:]).decode(), list(map(int, ids)), int(first))

    stdin = "".join(json.dumps(each) + "\n" for each in requests).encode()
    return list(
        map(parse, runner(BUILD / "tests" / "prompt")(tokenizer, stdin=stdin).stdout.split("\n")[:-1])
    )


def theirs(reference, each, tokenize=False):
    """What `apply_chat_template` makes of a request, or None if it raises."""
    options = {"add_generation_prompt": not each.get("no_generation_prompt"), "return_dict": False}
    options |= json.loads(each["variables"] or "{}")
    try:
        return reference.apply_chat_template(
            each["messages"], chat_template=each["template"], tokenize=tokenize, **options
        )
    except Exception:
        return None
