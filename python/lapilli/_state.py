"""Saving a context to a file, and resuming from it."""

import ctypes
import json
from collections.abc import Mapping
from ctypes import byref
from dataclasses import dataclass
from typing import Any

from . import _structs as c
from ._errors import FormatError
from ._native import Handle, Path, call, options_of, string_of, text_of
from ._tokenizer import Messages, messages_of


@dataclass(frozen=True)
class SavedState:
    """What a file held. `messages` and `variables` suit Model.chat."""

    tokens: list[int]
    messages: list[dict[str, str]]
    variables: dict[str, Any] | None


def _read(message: c.lap_message) -> dict[str, str]:
    content = ctypes.c_void_p.from_buffer(message, c.lap_message.content.offset)  # it may hold NUL
    return {"role": text_of(message.role), "content": text_of(ctypes.string_at(content, message.length))}


def _variables_of(text: bytes | None, path: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads(text)) if text else None
    except (ValueError, TypeError, RecursionError):
        raise FormatError(f"{path}: the saved variables are no JSON object") from None


def save(context: Handle, path: Path, messages: Messages, variables: Mapping[str, object] | None) -> None:
    array = messages_of(messages)
    options = options_of(
        c.lap_save_options,
        messages=array,
        message_count=len(array),
        variables=json.dumps(dict(variables)) if variables else None,
    )
    call("context_save", context, string_of(path), byref(options))


def load(model: Handle, context: Handle, path: Path, length: int) -> SavedState:
    with Handle("saved_state_close", model) as state:
        state.create("saved_state_open", model, string_of(path))
        info = call("saved_state_describe", state).contents
        messages = [_read(info.messages[i]) for i in range(info.message_count)]
        saved = SavedState(info.tokens[: info.token_count], messages, _variables_of(info.variables, path))
        call("context_restore", context, state, min(info.token_count, length))
        return saved
