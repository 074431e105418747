"""The page that `lapilli report` writes."""

import ctypes
from ctypes import byref
from dataclasses import dataclass
from typing import Unpack

from . import _structs as c
from ._devices import DeviceOptions, check_names, context_options_of
from ._model import Model
from ._native import Guard, call, options_of, text_of


@dataclass(frozen=True)
class Report:
    markdown: str  # with no folder, user name or serial number in it
    ok: bool  # every device was right


def report(
    model: Model | None = None, *, filter: str | None = None, **options: Unpack[DeviceOptions]
) -> Report:
    """Checks the kernels of every device, or of the named one, and verifies and times a model on each."""
    check_names(options, DeviceOptions)
    guard, lines, summary = model._guard if model else Guard(), [], c.lap_report_summary()
    write = c.TEXT_CALLBACK(lambda _, text: lines.append(text_of(text)))

    def work() -> None:
        subject = model._model.get().value if model else None
        asked = options_of(
            c.lap_report_options,
            write=ctypes.cast(write, ctypes.c_void_p).value,
            filter=filter,
            model=subject,
        )
        call("report_write", byref(context_options_of(options, guard)), byref(asked), byref(summary))

    guard.interruptibly(work)
    return Report("".join(lines), not summary.wrong and not summary.failed)
