"""What a change to a rule set has to say of itself, once: unlike a note, no version keeps it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

TOLD_MAX = 50

_told: ContextVar[list[str]] = ContextVar("remarks")


def tell(*texts: str) -> None:
    """They go with the result of the change that is being made."""
    _told.get([]).extend(texts)


@contextmanager
def collected() -> Iterator[list[str]]:
    told: list[str] = []
    token = _told.set(told)
    try:
        yield told
    finally:
        _told.reset(token)
    told[:] = dict.fromkeys(told)
    if rest := told[TOLD_MAX:]:
        told[TOLD_MAX:] = [f"and {len(rest):,} more notes on this change"]
