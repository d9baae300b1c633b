"""The types and checks from which a chain's settings are made."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from appliance.core.complaints import shape
from appliance.core.errors import FieldError as FieldError
from appliance.core.errors import Location as Location
from appliance.core.names import NAME

BLOCK_SECONDS_MAX = 30 * 86400
BLOCKS_MAX = 65_536
PROTOCOLS = {"tcp": 6, "udp": 17}


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("use up to 32 letters, digits, - and _, starting with a letter or digit")
    return text


def _host(text: str) -> str:
    try:
        address = IPv4Address(text)
    except ValueError:
        raise ValueError(f"{text!r} is not an IPv4 address. Write one like 192.0.2.1") from None
    if not 0 < address.packed[0] < 224 or address.is_loopback:
        raise ValueError(f"no host on a network can have {text}. Use a unicast address")
    return str(address)


def endpoint(text: str) -> tuple[str, int | None]:
    """Reads ADDRESS or ADDRESS:PORT."""
    address, colon, port = text.partition(":") if text.count(":") == 1 else (text, "", "")
    if colon and not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise ValueError(f"{port!r} is not a port. Use a number from 1 to 65535")
    return _host(address), int(port) if colon else None


def _endpoint(text: str) -> str:
    endpoint(text)
    return text


def number_range(text: str, what: str, highest: int) -> tuple[int, int]:
    """Reads N or FIRST-LAST."""
    found = re.fullmatch(r"([0-9]{1,10})(?: *- *([0-9]{1,10}))?", text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 0 < first <= last <= highest:
        raise ValueError(f"{text!r} is not {what} from 1 to {highest}, or a range like 2000-2999")
    return first, last


def flatten(value: object, prefix: str = "") -> object:
    """Read nested options as dotted ones, and their values as text."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, object] = {}
    for key, item in value.items():
        if isinstance(nested := flatten(item, f"{prefix}{key}."), dict):
            flat |= nested
        else:
            flat[f"{prefix}{key}"] = str(item).lower() if isinstance(item, int | float) else item
    return flat


ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
AS_TEXT = BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)

Name = Annotated[str, AfterValidator(_name)]
Host = Annotated[str, AfterValidator(_host)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]
Options = Annotated[dict[str, str], BeforeValidator(lambda value: flatten(value))]
Text = Annotated[
    str,
    Field(
        min_length=1,
        max_length=4096,
        pattern=shape(r"^[^\x00]*$", "it must not hold a NUL character"),
    ),
]


_SPELLINGS = {word.lower(): word for word in ("CPUs", "ID", "MAC", "MTU", "SIDs", "VLAN", "VLANs")}
_UNITS = {"kb": "(KiB)", "mb": "(MiB)", "ms": "(ms)"}


def _title(key: str, _field: object) -> str:
    title = " ".join((_SPELLINGS | _UNITS).get(word, word) for word in key.split("_"))
    return title[0].upper() + title[1:]


def _add_groups(schema: dict[str, Any], model: type["Model"]) -> None:
    if model.FOLDED:
        schema["groups"] = [{"title": t, "keys": keys.split()} for t, keys in model.FOLDED.items()]


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        field_title_generator=_title,
        json_schema_extra=_add_groups,
    )

    FOLDED: ClassVar[Mapping[str, str]] = {}
    """The settings that few users need, by the title under which the web UI folds them away."""
