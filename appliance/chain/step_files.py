"""The files and lists that a chain's steps name. A fault is laid on its line of the chain file."""

from collections.abc import Iterator
from contextlib import contextmanager

from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import FieldError
from appliance.chain.steps.base import FrontFile, Settings
from appliance.core.errors import NotFoundError
from appliance.lists.kinds import Kind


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


def lists(file: ChainFile) -> dict[str, int]:
    """The version of each stored list that the steps name, once it is known to fit its place."""
    found = {}
    for index in range(len(file.chain.steps)):
        with reading(file, index) as step:
            for location, name, kinds in step.lists_used():
                try:
                    stored = file.stored_list(name)
                except NotFoundError as error:
                    raise FieldError(location, str(error)) from None
                if stored.kind not in kinds:
                    fitting = " or ".join(each for each in Kind if each in kinds)
                    raise FieldError(
                        location, f"{name} holds {stored.kind}. Use a list of {fitting}"
                    )
                found[name] = stored.version
    return found


def check(file: ChainFile) -> None:
    lists(file)
    for index in range(len(file.chain.steps)):
        with reading(file, index) as step:
            step.check_files(file)
