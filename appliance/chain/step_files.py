"""The files that a chain's steps name. A fault in one is laid on its line of the chain file."""

from collections.abc import Iterator
from contextlib import contextmanager

from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import FieldError
from appliance.chain.steps.base import FrontFile, Settings


@contextmanager
def reading(file: ChainFile, index: int) -> Iterator[Settings]:
    """Yields a step's settings, and turns their FieldError into the user's error."""
    step = file.chain.steps[index]
    try:
        yield step.settings
    except FieldError as error:
        raise file.error(("steps", index, step.kind, *error.location), str(error)) from None


def for_front(file: ChainFile, index: int) -> dict[str, FrontFile]:
    with reading(file, index) as step:
        return step.front_files(file)


def check(file: ChainFile) -> None:
    for index in range(len(file.chain.steps)):
        with reading(file, index) as step:
            step.check_files(file)
