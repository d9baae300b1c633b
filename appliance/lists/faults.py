"""What can be wrong with a list, or with one entry."""

from appliance.core.errors import BadInputError


class TooWideError(ValueError):
    """An entry is well formed, but would block far too much. The text follows it in a sentence."""


class EmptyListError(BadInputError):
    """A file holds nothing but comments and headers."""


class WrongKindError(BadInputError):
    """A file is a list, but of something else."""


def cut_short(place: str, sign: str) -> BadInputError:
    return BadInputError(f"{place}: {sign}, so the file seems to be cut short", "Fetch it again")


def not_a_list(label: str, what: str) -> BadInputError:
    return BadInputError(
        f"{label} is {what}, not a list", "Check the address that it came from, and fetch it again"
    )
