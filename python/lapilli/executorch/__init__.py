"""Lapilli as a delegate in ExecuTorch: `LapilliPartitioner` to export, and `load` to run."""

from typing import TYPE_CHECKING

from .runtime import last_error, load

if TYPE_CHECKING:
    from .partitioner import LapilliPartitioner

__all__ = ["LapilliPartitioner", "last_error", "load"]


def __getattr__(name: str) -> object:
    """The exporter takes seconds to import, and running a program does not need it."""
    if name != "LapilliPartitioner":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .partitioner import LapilliPartitioner

    return LapilliPartitioner
