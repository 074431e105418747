"""Text to token ids and back, and conversations to prompts."""

import ctypes
import json
from collections.abc import Iterable, Mapping
from ctypes import byref
from dataclasses import dataclass

from . import _hub
from . import _structs as c
from ._assets import Source, open_source, resolve
from ._errors import ArgumentError
from ._native import Guard, Handle, Resource, call, ids_of, options_of, string_of, text_of

# One message of the user, or messages with a "role" and a "content".
Messages = str | Iterable[Mapping[str, str]]


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    dropped_messages: int


def _message_of(message: Mapping[str, str]) -> c.lap_message:
    if (
        not isinstance(message, Mapping)
        or message.keys() != {"role", "content"}
        or not all(isinstance(value, str) for value in message.values())
    ):
        raise ArgumentError(
            f"a message has the strings 'role' and 'content' and nothing else, unlike {message!r:.200}"
        )
    content = message["content"].encode()
    return c.lap_message(string_of(message["role"]), content, len(content))


def messages_of(messages: Messages) -> "ctypes.Array[c.lap_message]":
    given = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    listed = list(map(_message_of, given))
    return (c.lap_message * len(listed))(*listed)


class Tokenizer(Resource):
    """A tokenizer's file, or a model's own tokenizer. `template` is Jinja to use in place of its own."""

    def __init__(self, path: Source, *, template: str | None = None, _guard: Guard | None = None) -> None:
        super().__init__(_guard)
        self._handle = self._own(Handle("tokenizer_close"))
        open_source(self._handle, "tokenizer_open", resolve(path, _hub.TOKENIZERS))
        info = call("tokenizer_describe", self._handle).contents
        self.vocabulary: int = info.vocabulary
        self.stop_tokens: list[int] = info.stop_tokens[: info.stop_token_count]
        self.template: str | None = (
            text_of(info.chat_template) if template is None and info.chat_template else template
        )

    def encode(self, text: str, *, bos: bool = True, literal: bool = False) -> list[int]:
        """Puts a BOS first if the tokenizer asks for one. With `literal`, special tokens stay text."""
        data, tokens = str.encode(text), c.lap_tokens()
        try:
            with self._guard.lock:
                call(
                    "encode",
                    self._handle,
                    byref(c.lap_span(data, len(data), literal)),
                    1,
                    not bos,
                    byref(tokens),
                )
            return list(tokens.ids[: tokens.count])
        finally:
            call("tokens_free", byref(tokens))

    def decode(self, tokens: Iterable[int]) -> str:
        """Special tokens give no text, and bytes that can be no character give U+FFFD."""
        ids, length = ids_of(tokens), ctypes.c_size_t()
        if not all(0 <= token < self.vocabulary for token in ids):
            raise ArgumentError(f"a token id is outside the vocabulary of {self.vocabulary}")
        with self._guard.lock, Handle("decoder_free", self._handle) as decoder:
            decoder.create("decoder_create", self._handle, False)
            parts = [
                ctypes.string_at(call("decoder_push", decoder, token, byref(length)), length.value)
                for token in ids
            ]
            parts.append(ctypes.string_at(call("decoder_finish", decoder, byref(length)), length.value))
        return b"".join(parts).decode()

    def prompt(
        self,
        messages: Messages,
        *,
        variables: Mapping[str, object] | None = None,
        generation_prompt: bool = True,
        max_tokens: int | None = None,
    ) -> Prompt:
        """Applies the chat template. Past `max_tokens`, the oldest turns are left out."""
        array = messages_of(messages)
        options = options_of(
            c.lap_prompt_options,
            max_tokens=max_tokens,
            no_generation_prompt=not generation_prompt,
            variables=json.dumps(dict(variables)) if variables else None,
        )
        with (
            self._guard.lock,
            Handle("template_free", self._handle) as template,
            Handle("prompt_free") as made,
        ):
            template.create("template_create", self._handle, string_of(self.template))
            made.create("prompt_create", template, array, len(array), byref(options))
            prompt = ctypes.cast(made.get(), ctypes.POINTER(c.lap_prompt)).contents
            text = ctypes.string_at(prompt.text, prompt.length).decode()
            return Prompt(text, prompt.tokens[: prompt.count], prompt.dropped)
