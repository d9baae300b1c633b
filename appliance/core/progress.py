"""Tells whoever waits for a slow operation which stage it has reached."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, int, int | None], None]
"""Takes a stage's name, how much of it is done, and how much there is, if that is known."""

listener: ContextVar[Progress] = ContextVar("progress", default=lambda *_: None)


def stage(text: str, done: int = 0, total: int | None = None) -> None:
    listener.get()(text, done, total)


@contextmanager
def shown_by(show: Progress) -> Iterator[None]:
    token = listener.set(show)
    try:
        yield
    finally:
        listener.reset(token)
