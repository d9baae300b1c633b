"""The alert store's answers."""

from typing import Annotated, TypeVar

from pydantic import Field

from appliance.core.models import Model, Omitted

_Item = TypeVar("_Item")
_Pair = Annotated[list[_Item], Field(min_length=2, max_length=2)]
_Total = Annotated[int, Field(exclude_if=lambda count: count == 0)]
Silent = Annotated[
    Omitted[dict[str, str]],
    Field(description="Only on a member of a cluster: those whose alerts are missing, and why."),
]


class Totals(Model):
    """Since the store was made. One that is 0 is left out."""

    stored: _Total = 0
    expired: _Total = 0
    unreadable: _Total = 0
    bytes_lost: _Total = Field(default=0, description="Of logs, cut before they were read.")


class Group(Model):
    """The alerts of one signature."""

    gid: int
    sid: int
    signature: str
    severity: int
    count: int
    blocked: int
    acknowledged: int = 0
    last: float = Field(description="The time of the latest.")


class Bounds(Model):
    """Add these to a filter, and it fits only the alerts that it did when it was answered."""

    up_to: str
    since: Omitted[str] = None
    until: Omitted[str] = None


class Groups(Model):
    groups: list[Group]
    signatures: int = Field(description="How many there are, whatever the limit.")
    partial: bool
    bounds: Omitted[Bounds] = None
    silent: Silent = None


class Histogram(Model):
    seconds: int = Field(description="The width of a bar.")
    bars: list[_Pair[int]] = Field(description="Each one's start and count.")
    total: int
    partial: bool
    indexing: bool = Field(
        default=False, description="After an upgrade: `text` does not yet search all requests."
    )
    silent: Silent = None


class AlertComment(Model):
    time: float
    author: str
    text: str


class Layer(Model):
    layer: str
    fields: list[_Pair[str]] = Field(description="Each one's name and value.")


class DecodedPacket(Model):
    layers: list[Layer]
    packet: str = Field(description="In hex.")
    payload: str = Field(description="In hex.")
