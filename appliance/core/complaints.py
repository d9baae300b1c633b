"""Says in plain words why a value was refused. Pydantic's own messages are for programmers."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from appliance.core.errors import BadInputError

REQUIRED = "it is required"
QUOTED_MAX = 40

_BY_PATTERN: dict[str, str] = {}
_BY_TYPE = {
    "missing": REQUIRED,
    "extra_forbidden": "there is no such key",
    "greater_than": "it must be more than {gt}",
    "greater_than_equal": "it must be at least {ge}",
    "less_than": "it must be less than {lt}",
    "less_than_equal": "it must be at most {le}",
    "multiple_of": "it must be a multiple of {multiple_of}",
    "literal_error": "it must be {expected}",
    "enum": "it must be {expected}",
    "union_tag_invalid": "it must be one of {expected_tags}",
    "union_tag_not_found": "it needs the key {discriminator}",
    "string_too_short": "it needs at least {min_length} characters",
    "string_too_long": "it may have at most {max_length} characters",
    "too_short": "it needs at least {min_length} items",
    "too_long": "it may have at most {max_length} items, and has {actual_length}",
    "finite_number": "it must be a number",
    "int_parsing_size": "it is too large",
    "ip_any_address": "it must be an IP address",
    "ip_v4_address": "it must be an IPv4 address",
    "ip_v6_address": "it must be an IPv6 address",
    "ip_any_network": "it must be a network, such as 10.0.0.0/8",
    "ip_v4_network": "it must be an IPv4 network, such as 10.0.0.0/8",
    "ip_v6_network": "it must be an IPv6 network, such as 2001:db8::/32",
    "ip_any_interface": "it must be an address with a prefix length, such as 10.0.0.1/24",
    "ip_v4_interface": "it must be an IPv4 address with a prefix length, such as 10.0.0.1/24",
}
_BY_FAMILY = {
    "int": "it must be a whole number",
    "float": "it must be a number",
    "bool": "it must be true or false",
    "string": "it must be text",
    "list": "it must be a list",
    "tuple": "it must be a list",
    "set": "it must be a list",
    "dict": "it must have keys and values",
    "model": "it must have keys and values",
    "datetime": "it must be a time, such as 2026-01-31T14:00:00Z",
    "json": "it is not valid JSON",
}
"""By the first word of the error's type."""


def shape(pattern: str, advice: str) -> str:
    """A field's `pattern`, with what to tell a user whose text does not fit it."""
    _BY_PATTERN[pattern] = advice
    return pattern


def _readable(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{value:,}" if isinstance(value, int) and value > 99_999 else value


def complaint(error: ErrorDetails) -> str:
    """What is wrong with the value, without the name of its field."""
    kind, context = error["type"], error.get("ctx", {})
    if kind in ("value_error", "assertion_error"):
        return error["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, ")
    if kind == "string_pattern_mismatch":
        return _BY_PATTERN.get(context["pattern"], "it is not written in the right form")
    if kind.endswith("too_short") and context.get("min_length") == 1:
        return "it must not be empty"
    if kind in _BY_TYPE:
        return _BY_TYPE[kind].format_map({key: _readable(v) for key, v in context.items()})
    message = error["msg"].replace("Input should", "it must")
    return _BY_FAMILY.get(kind.partition("_")[0], message[0].lower() + message[1:])


def with_value(error: ErrorDetails) -> str:
    """For a file, where the value is not before the user's eyes."""
    given = error["input"]
    quoted = f" (found {given[:QUOTED_MAX]!r})" if isinstance(given, str) and given else ""
    return complaint(error) + quoted


def without_values(text: str) -> str:
    """For a log, which must not keep a secret that was written under the wrong key."""
    return re.sub(r" \(found ['\"].*\)", "", text)


def first_fault(error: ValidationError) -> tuple[str, str]:
    """The field, which is empty for a fault of several together, and what is wrong."""
    first = error.errors()[0]
    return str(next(iter(first["loc"]), "")), complaint(first)


def refusal(error: ValidationError, whole: str = "") -> BadInputError:
    """Of the first fault, behind its place. `whole` is the place of one that has no field."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or whole
    text = f"{place}: {complaint(first)}" if place else complaint(first)
    return BadInputError(text, field=first_fault(error)[0])
