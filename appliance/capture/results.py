"""What is said of a captured connection."""

from typing import Literal

from pydantic import Field

from appliance.core.models import Model


class Omission(Model):
    """One reason why the capture does not hold all of a connection."""

    reason: Literal["not_captured", "rolled_out", "began_earlier", "missed", "limit", "unmatched"]
    packets: int | None = Field(description="How many are absent for it, where that is known.")
    text: str = Field(description="A sentence for people.")


class CapturedPacket(Model):
    number: int = Field(description="Its place in the download, from 1.")
    time: float = Field(description="Seconds since 1970.")
    sender: Literal["client", "server"] = Field(description="The client opened the connection.")
    made: bool = Field(description="The chain made it in the sender's name, as it does a reset.")
    length: int = Field(description="Of the frame.")
    payload: int = Field(description="The bytes behind its TCP, UDP or ICMP header.")
    summary: str = Field(description="Such as `TCP SYN, ACK`, `UDP` or `fragment`.")


class CapturedConnection(Model):
    """What a chain's rolling capture holds of one connection, which may be nothing."""

    chain: str
    flow_id: int
    packets: int
    bytes: int
    first: float | None = Field(description="The first packet's time, in seconds since 1970.")
    last: float | None
    whole: bool
    omissions: list[Omission] = Field(description="Why it is not whole.")
    listed: list[CapturedPacket] = Field(description="The first 150 packets, and the last 50.")
