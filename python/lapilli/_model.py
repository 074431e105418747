"""Language models, and the texts that they generate."""

import ctypes
import secrets
import warnings
from collections.abc import Iterable, Iterator, Mapping
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Literal, Self, TypedDict, Unpack

from . import _state
from . import _structs as c
from ._assets import Source, assets_in, open_source, resolve
from ._devices import DeviceOptions, OnDevice, check_names
from ._errors import ArgumentError, ContextFullError, NoTokenizerError
from ._native import Handle, Path, call, ids_of, options_of, strings_of, text_of
from ._tokenizer import Messages, Tokenizer

Stop = Literal["stop_token", "max_tokens", "context_full", "stop_text", "interrupted"]
STOPS: list[Stop | None] = [None, "stop_token", "max_tokens", "context_full", "stop_text"]


class Sampling(TypedDict, total=False):
    """As in lap_generate_options, but a top_p of 0 keeps only the likeliest token."""

    max_tokens: int | None
    stop: str | Iterable[str]
    seed: int | None
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    repeat_window: int
    presence_penalty: float
    frequency_penalty: float
    ignore_stop_tokens: bool


LEAST_TOP_P = 1e-30  # keeps only the likeliest token, where the library takes 0 for no filter


@dataclass(frozen=True)
class Speed:
    """In tokens a second; 0 for a phase that was skipped."""

    prefill: float
    decode: float


class Model(OnDevice):
    """A language model on a device. `path` is what the command line takes, such as hf:ORG/REPO."""

    _kind = "context"

    def __init__(
        self,
        path: Source,
        *,
        context_length: int | None = None,
        batch: int | None = None,
        kv_cache: str | None = None,
        tokenizer: Source | None = None,
        template: str | None = None,
        data: Path | Iterable[Path] = (),
        weights: str | None = None,
        **options: Unpack[DeviceOptions],
    ) -> None:
        super().__init__()
        check_names(options, DeviceOptions)
        path = resolve(path)
        given = options_of(c.lap_model_options, data_paths=strings_of(data), weights=weights)
        model = self._model = open_source(self._own(Handle("model_close")), "model_open_with", path, [given])
        info = call("model_describe", model).contents
        self.name, self.architecture = text_of(info.name), text_of(info.architecture)
        self.parameters: int = info.parameters
        usual = call("model_default_sampling", model)
        self._defaults = {name: getattr(usual, name) for name, *_ in usual._fields_}
        self._tokenizer: Tokenizer | str  # or why there is none
        try:
            own = assets_in(path)[:1]
            if own and not tokenizer and info.format != b"gguf":
                raise NoTokenizerError
            self._tokenizer = Tokenizer(tokenizer or own or path, template=template, _guard=self._guard)
            call("model_check_tokenizer", model, self._own(self._tokenizer._handle))
        except NoTokenizerError as error:
            self._tokenizer = f"{error._cause or 'the model has no tokenizer'}; give one as `tokenizer`"
        self._start(model, options, length=context_length, batch=batch, kv_cache=kv_cache)
        self.context_length: int = self._info().length
        self._user: Handle | None = None  # the generator whose tokens the context holds

    @property
    def tokenizer(self) -> Tokenizer:
        if isinstance(self._tokenizer, str):
            raise NoTokenizerError(self._tokenizer)
        return self._tokenizer

    def generate(self, prompt: str | Iterable[int], **sampling: Unpack[Sampling]) -> "Stream":
        """Continues a text or token ids, with no chat template; by default for up to 256 tokens."""
        sampling.setdefault("max_tokens", 256)
        return Stream(self, self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt, sampling)

    def chat(
        self,
        messages: Messages,
        *,
        variables: Mapping[str, object] | None = None,
        **sampling: Unpack[Sampling],
    ) -> "Stream":
        """Answers a conversation. Its oldest turns are left out, with a warning, to make room."""
        messages = messages if isinstance(messages, str) else list(messages)
        length = self.context_length
        room = max(0, min(sampling.get("max_tokens") or length, length // 4))
        try:
            prompt = self.tokenizer.prompt(messages, variables=variables, max_tokens=length - room)
        except ContextFullError:
            prompt = self.tokenizer.prompt(messages, variables=variables, max_tokens=length)
        stream = Stream(self, prompt.tokens, sampling)
        if prompt.dropped_messages:
            warnings.warn(
                f"the oldest {prompt.dropped_messages} of {len(messages)} messages are left out to fit the "
                f"context of {length} tokens; raise context_length to keep them",
                stacklevel=2,
            )
        stream.dropped_messages, stream._trims = prompt.dropped_messages, True
        return stream

    def save_state(
        self, path: Path, messages: Messages = (), *, variables: Mapping[str, object] | None = None
    ) -> None:
        """Writes the tokens and their cache to a private file, with a conversation if one is given."""
        self._guard.interruptibly(lambda: _state.save(self._runner, path, messages, variables))

    def load_state(self, path: Path) -> _state.SavedState:
        """Resumes from such a file: the next prompt reuses what it shares with the saved tokens."""

        def work() -> _state.SavedState:
            self._user = None
            return _state.load(self._model, self._runner, path, self.context_length)

        return self._guard.interruptibly(work)

    def bench(self, *, prefill: int = 0, decode: int = 0, depth: int = 0, repeats: int = 5) -> Speed:
        """Times random tokens; by default 512 of prefill and 128 of decode, if they fit. -1 skips either."""
        options = options_of(
            c.lap_bench_options, prefill=prefill, decode=decode, depth=depth, repeats=repeats
        )
        speeds = c.lap_throughput(), c.lap_throughput()

        def work() -> None:
            self._user = None
            call("context_bench", self._runner, byref(options), *map(byref, speeds))

        self._guard.interruptibly(work)
        return Speed(*(speed.tokens_per_second for speed in speeds))

    def _generator(self, tokens: Iterable[int], **fields: Any) -> Handle:
        """A generator that has the context, which keeps what it shares with the tokens."""
        tokenizer = None if isinstance(self._tokenizer, str) else self._tokenizer._handle
        ids, options = ids_of(tokens), options_of(c.lap_generate_options, whole_prompt=True, **fields)
        self._user = Handle("generator_free", self._runner, tokenizer or self._runner)
        return self._user.create("generator_create", self._runner, tokenizer, ids, len(ids), byref(options))


class Stream(Iterator[str]):
    """The pieces of a text, each computed when it is asked for. The attributes grow with it."""

    def __init__(self, model: Model, prompt: Iterable[int], sampling: Sampling) -> None:
        check_names(sampling, Sampling)
        fields: dict[str, Any] = {**model._defaults, **sampling}
        if (top_p := sampling.get("top_p")) is not None and 0 <= top_p < LEAST_TOP_P:
            fields["top_p"] = LEAST_TOP_P
        if fields.get("max_tokens") == 0:
            raise ArgumentError("max_tokens is at least 1, or None for no limit")
        if fields.get("seed") is None:
            fields["seed"] = secrets.randbits(32)
        fields["stop_texts"] = strings_of(fields.pop("stop", ()))
        self.prompt_tokens = list(ids_of(prompt))
        self.tokens: list[int] = []
        self.text = ""
        self.stop: Stop | None = None  # until it has ended
        self.seed: int = fields["seed"]
        self.reused_tokens = 0  # of the prompt, which the context held already
        self.dropped_messages = 0
        self._model = model
        self._trims = False  # an answer loses the space that starts it
        with model._guard.lock:
            self._generator = model._generator(self.prompt_tokens, **fields)

    def _step(self) -> str:
        model, pointer = self._model, ctypes.POINTER(c.lap_piece)()
        if self.stop:
            return ""
        model._user = self._generator
        call("generator_next", self._generator, byref(pointer))
        piece = pointer.contents
        text = ctypes.string_at(piece.text, piece.length).decode()
        if self._trims and not self.tokens:
            text = text.removeprefix(" ")
        self.reused_tokens = piece.reused
        self.tokens += [piece.token] * (piece.token >= 0)
        self.text += text
        self.stop = STOPS[piece.stop]
        return text

    def _advance(self) -> str:
        guard = self._model._guard
        with guard.lock:
            if self.tokens and self._model._user is self._generator:
                return self._step()  # one token is soon done
        return guard.interruptibly(self._step)

    def __next__(self) -> str:
        try:
            while not self.stop:
                if text := self._advance():
                    return text
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def read(self) -> str:
        """Computes the rest, and gives the whole text."""
        for _ in self:
            pass
        return self.text

    def close(self) -> None:
        """Ends the stream. One that is merely abandoned does no harm."""
        with self._model._guard.lock:
            self.stop = self.stop or "interrupted"
            self._generator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
