"""What can be wrong with a list, or with one entry."""

from appliance.core.errors import BadInputError


class TooWideError(ValueError):
    """An entry is well formed, but would block far too much. The text follows it in a sentence."""


class ShortPrefixError(TooWideError):
    """Such as 192.0.2.0/2. A blocklist step's own files may hold it, as they always could."""

    def __init__(self, network: str) -> None:
        super().__init__("is far wider than its address suggests, as if a digit were missing")
        self.network = network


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
