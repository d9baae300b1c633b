"""The operations by name. Their arguments are checked against their annotations."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from pydantic import validate_call

from appliance.core.errors import BadInputError

_Function = TypeVar("_Function", bound=Callable[..., Any])

QUICK: dict[str, Callable[..., Any]] = {}
JOBS: dict[str, Callable[..., Any]] = {}

upload: ContextVar[Path | None] = ContextVar("upload", default=None)


class Descriptor(int):
    """An open file, which goes to the caller and is then closed."""


def quick(function: _Function) -> _Function:
    """Runs in a thread of the controller."""
    QUICK[function.__name__] = validate_call(function)
    return function


def job(function: _Function) -> _Function:
    """Runs in a process of its own. The caller gets a job to watch."""
    JOBS[function.__name__] = validate_call(function)
    return function


def uploaded() -> Path:
    if (path := upload.get()) is None:
        raise BadInputError("this needs a file")
    return path
