"""The values by which alerts, records and live flows are all searched."""

import re
from ipaddress import ip_network
from typing import Annotated

from pydantic import AfterValidator, Field

_WORD = re.compile(r"[^\W_]+")
_TERM = re.compile(r'"([^"]+)"|(\S+)')
_SCHEME = re.compile(r"^\s*https?://", re.IGNORECASE)


def words_of(text: str) -> list[str]:
    """Its runs of letters and digits, in lower case."""
    return _WORD.findall(text.lower())


def terms_of(search: str) -> list[str]:
    """What a search for text asks for, in any order. Spaces part them, except within quotes."""
    return list(dict.fromkeys(quoted or bare for quoted, bare in _TERM.findall(search)))


def phrase_of(term: str) -> list[str]:
    """The words that a field must have in a row. No record has a URL's scheme."""
    return words_of(_SCHEME.sub("", term))


def _network(text: str) -> str:
    try:
        return str(ip_network(text.strip().partition("%")[0], strict=False))
    except ValueError:
        raise ValueError("write it like 10.1.2.3 or 10.0.0.0/8") from None


def _community_id(text: str) -> str:
    text = text.replace(" ", "+")  # as one arrives that was pasted into a URL
    if not re.fullmatch(r"1:[A-Za-z0-9+/]{27}=", text):
        raise ValueError("write it like 1:LQU9qZlK+B5F3KDmev6m5PMibrg=")
    return text


Network = Annotated[str, AfterValidator(_network)]
CommunityId = Annotated[str, AfterValidator(_community_id)]
FlowId = Annotated[int, Field(ge=0, lt=1 << 63)]
