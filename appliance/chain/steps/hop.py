"""What a front end tells a trace of one packet at one step. It may be an untrusted guest's word."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from appliance.chain.steps.status import Address, Count, PortNumber

Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,64}$")]
Note = bool | Count | Word | Annotated[list[Count], Field(max_length=128)]
Byte = Annotated[int, Field(ge=0, le=255)]

_SHARED_NOTES = ("unasked", "asks_for", "no_answer_from")


class Told(BaseModel):
    """A key that is not known here is left out."""

    model_config = ConfigDict(
        strict=True,
        frozen=True,
        defer_build=True,
        json_schema_serialization_defaults_required=True,
    )


class Headers(Told):
    """A packet's addresses and ports. What it does not have is null."""

    ether_type: PortNumber
    vlan: Annotated[list[PortNumber], Field(max_length=3)]
    proto: Byte | None = None
    src_ip: Address | None = None
    src_port: PortNumber | None = None
    dest_ip: Address | None = None
    dest_port: PortNumber | None = None
    icmp_type: Byte | None = None
    icmp_code: Byte | None = None
    tcp_flags: Byte | None = None
    fragment: Literal["first", "later"] | None = None
    community_id: Annotated[str, Field(pattern=r"^1:[A-Za-z0-9+/]{27}=$")] | None = None


class Hop(Told):
    step: Count
    """From 1."""
    at_us: Count
    """Since the packet arrived."""
    skipped: Literal["match", "mark"] | None = None
    """The setting by which the step did not see it."""
    rule: Count | Literal["default"] | None = None
    """By which the step decided."""
    notes: Annotated[dict[Word, Note], Field(max_length=16)]
    """What the step gave to tdm_trace_note()."""
    translated: Headers | None = None
    marks: Annotated[list[Word], Field(max_length=16)] = []
    """Those that the flow gained."""

    def own_notes(self) -> dict[str, Note]:
        """Without those that the chain adds for any kind of step."""
        return {name: value for name, value in self.notes.items() if name not in _SHARED_NOTES}
