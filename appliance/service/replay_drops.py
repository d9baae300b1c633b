"""Lists a replay's drops. The front end and the feeder each log theirs, with the frames."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Base64Bytes, BaseModel, Field, ValidationError

from appliance.alerts import event_logs
from appliance.chain.steps.status import Count
from appliance.core import pcapng

RECORDS, PACKETS = "drops.jsonl", "dropped.pcapng"

GUEST_UNREAD_MAX = 12 << 20
"""A front end waits rather than leave more to its guest's agent, which gives up at twice that."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_Text = Annotated[str, Field(max_length=1000)]

_log = logging.getLogger(__name__)


class _Drop(BaseModel):
    reason: _Text
    packets: Literal[1]
    bytes: Annotated[int, Field(ge=0, lt=1 << 32)]
    step: Count = 0
    kind: _Text = ""
    rule: Count | Literal["default"] = 0
    line: _Text = ""

    def comment(self) -> str:
        """Such as `firewall; step 1 (firewall); rule 2; deny tcp to any port 23`."""
        parts = (
            self.reason,
            f"step {self.step} ({self.kind})" if self.step else "",
            f"rule {self.rule}" if self.rule and self.rule != "default" else "",
            self.line,
        )
        return "; ".join(filter(None, parts))


class _Record(BaseModel):
    """It may have come from a guest."""

    timestamp: Annotated[AwareDatetime, Field(ge=_EPOCH, lt=datetime(2554, 1, 1, tzinfo=UTC))]
    drop: _Drop
    packet: Base64Bytes = b""


def write(events: Path, dropped: dict[str, int], out: Path) -> Counter[str]:
    """Write RECORDS and PACKETS from a folder of logs. Returns how many each reason has.

    `dropped` is the summary's. A click step may go on making and dropping packets after that.
    """
    listed: Counter[str] = Counter()
    with (out / RECORDS).open("w") as records, (out / PACKETS).open("wb") as packets:
        packets.write(pcapng.head())
        for event in event_logs.every(events, ["drop"]):
            try:
                record = _Record.model_validate(event)
            except ValidationError as error:  # warnings() tells of it
                _log.debug("a record of a drop is not well formed: %s", error)
                continue
            if listed[record.drop.reason] >= dropped.get(record.drop.reason, 0):
                continue
            event.pop("packet", None)
            records.write(json.dumps(event) + "\n")
            time_ns = (record.timestamp - _EPOCH) // timedelta(microseconds=1) * 1000
            length = max(record.drop.bytes, len(record.packet))
            options = pcapng.options(record.drop.comment())
            packets.write(pcapng.packet(time_ns, record.packet, length, options))
            listed[record.drop.reason] += 1
    return listed


def warnings(listed: Counter[str], dropped: dict[str, int], in_guests: bool) -> Iterator[str]:
    if listed != Counter(dropped):
        cure = "The disk may be full"
        if in_guests:
            cure += ", or the guests' images may be from an earlier release"
        total = sum(dropped.values())
        yield f"{RECORDS} and {PACKETS} list {listed.total():,} of {total:,} drops. {cure}"
