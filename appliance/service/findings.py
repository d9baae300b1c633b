"""What `tandem doctor` says of one thing that it has examined."""

from dataclasses import dataclass
from typing import Literal

from appliance.core.errors import Diagnosis

Status = Literal["ok", "note", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    cure: str = ""

    @classmethod
    def of(cls, check: str, status: Status, found: Diagnosis, cure: str = "") -> "Finding":
        """`cure` is for one that brings none of its own."""
        return cls(check, status, found.cause, found.cure or cure)
