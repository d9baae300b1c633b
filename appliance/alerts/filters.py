"""What a search of the alerts can ask for."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from appliance.alerts import store
from appliance.alerts.store import SECOND
from appliance.core.search_fields import CommunityId, FlowId, Network

END = 253_402_300_799 * SECOND
TEXT_MAX = 200

_UNITS = {"m": 60, "h": 3600, "d": 86400}


def _member_ids(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,16}(,[0-9]{1,16}){0,63}", text):
        raise ValueError("give it as an earlier answer had it, such as 1234")
    return text


def moment(text: str) -> int:
    """In microseconds since 1970."""
    if found := re.fullmatch(r"([0-9]{1,4})([mhd])", text):
        return max(0, int(time.time()) - int(found[1]) * _UNITS[found[2]]) * SECOND
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write it like 15m, 24h, 7d or 2024-05-01T12:00:00Z") from None
    return min(max(0, store.microseconds(given.replace(tzinfo=given.tzinfo or UTC))), END)


def _checked_moment(text: str) -> str:
    moment(text)
    return text


Moment = Annotated[str, AfterValidator(_checked_moment)]
MemberIds = Annotated[str, AfterValidator(_member_ids)]
"""An ID for each member of a cluster, with commas between. A host that is no member has one."""
Number = Annotated[int, Field(ge=0, lt=1 << 32)]


class Period(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="15m, 24h, 7d, or an ISO 8601 time.")
    until: Moment | None = None

    @field_validator("until")
    @classmethod
    def _is_in_order(cls, until: str | None, others: ValidationInfo) -> str | None:
        if until and (since := others.data.get("since")) and moment(until) < moment(since):
            raise ValueError("it is before the start of the range. Give a later time")
        return until

    def pinned(self) -> Self:
        """With the times that 15m or 24h stand for now, so that it means the same later."""
        epoch = datetime.fromtimestamp(0, UTC)
        given = self.model_dump(include={"since", "until"}, exclude_none=True)
        times = {key: epoch + timedelta(microseconds=moment(text)) for key, text in given.items()}
        return self.model_copy(update={key: each.isoformat() for key, each in times.items()})


class Filter(Period):
    severity: Number | None = Field(default=None, description="This or worse. 1 is the worst.")
    gid: Number | None = None
    sid: Number | None = None
    address: Network | None = Field(
        default=None, description="An address or network, at either end and either side of a NAT."
    )
    flow_id: FlowId | None = None
    community_id: CommunityId | None = Field(default=None, description="Of either side of a NAT.")
    action: Literal["allowed", "blocked", "unconfirmed"] | None = None
    chain: str | None = Field(default=None, max_length=64)
    text: str | None = Field(
        default=None,
        max_length=TEXT_MAX,
        description="Words in any order. Each is a part of the signature, or whole in the request.",
    )
    up_to: MemberIds | None = Field(
        default=None, description="From an answer's `bounds`. It leaves out what was stored later."
    )
    acknowledged: bool | None = None
    member: str | None = Field(default=None, max_length=32, description="Of the host's cluster.")
