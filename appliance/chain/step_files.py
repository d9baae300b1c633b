"""The files and lists that a chain's steps name. A fault is laid on its line of the chain file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from appliance.chain import groups
from appliance.chain.capture import Capture
from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import FieldError, Location
from appliance.chain.steps.base import FrontFile, ListUse, Settings
from appliance.core.errors import NotFoundError
from appliance.lists.kinds import Kind


@contextmanager
def _placed(file: ChainFile, place: Location) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        raise file.error((*place, *error.location), str(error)) from None


@contextmanager
def reading(file: ChainFile, index: int) -> Iterator[Settings]:
    """Yields a step's settings, and turns their FieldError into the user's error."""
    step = file.chain.steps[index]
    with _placed(file, ("steps", index, step.kind)):
        yield step.settings


def for_front(file: ChainFile, index: int) -> dict[str, FrontFile]:
    with reading(file, index) as step:
        return step.front_files(file)


def for_capture(file: ChainFile) -> dict[str, FrontFile]:
    with _placed(file, ("capture",)):
        return file.chain.capture.front_files(file) if file.chain.capture else {}


def _users_of_lists(file: ChainFile) -> Iterator[tuple[Location, Settings | Capture]]:
    for index, step in enumerate(file.chain.steps):
        yield ("steps", index, step.kind), step.settings
    if file.chain.capture:
        yield ("capture",), file.chain.capture


def _version(file: ChainFile, use: ListUse) -> int:
    try:
        stored = file.stored_list(use.name)
    except NotFoundError as error:
        raise FieldError(use.location, str(error)) from None
    if stored.kind not in use.kinds:
        fitting = " or ".join(each for each in Kind if each in use.kinds)
        raise FieldError(use.location, f"{use.name} holds {stored.kind}. Use a list of {fitting}")
    return stored.version


def lists(file: ChainFile) -> dict[str, int]:
    """The version of each stored list that the chain names, once it is known to fit its place."""
    found: dict[str, int] = {}
    for place, user in _users_of_lists(file):
        with _placed(file, place):
            found |= {use.name: _version(file, use) for use in user.lists_used()}
            groups.load(file, user.group_uses(file.chain))
    return found


def newer_list_use(file: ChainFile) -> str | None:
    """What the chain does with lists that a front end of the first release cannot, if anything."""
    if file.chain.capture and file.chain.capture.group_uses(file.chain):
        return "a named group"
    uses = (step.settings.newer_list_use(file) for step in file.chain.steps)
    return next(filter(None, uses), None)


def refuse_empty(file: ChainFile, accepted: Collection[str] = ()) -> None:
    """`accepted` has the names of those files that may be empty."""
    for index in range(len(file.chain.steps)):
        with reading(file, index) as step:
            for location, name in step.empty_inputs(file):
                if name not in accepted:
                    raise FieldError(
                        location,
                        f"{file.locate(name)} is empty, which is what a failed download leaves. "
                        "Fetch it again, or set `allow_empty: true` if it is meant to be",
                    )


def check(file: ChainFile) -> None:
    lists(file)
    if file.sets is None:  # a deployment's files were judged when it was made
        refuse_empty(file)
    for index in range(len(file.chain.steps)):
        with reading(file, index) as step:
            step.check_files(file)
