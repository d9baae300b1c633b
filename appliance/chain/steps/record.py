from typing import Literal

from appliance.chain.steps.recording import Recording
from appliance.chain.steps.status import Count, StepStatus


class RecordStatus(StepStatus):
    kind: Literal["record"]
    sent: Count
    missed: Count
    folder: str = ""

    def line(self) -> str:
        return f"record to {self.folder}; packets: {self.listed('sent', 'missed')}"


class Record(Recording):
    """Writes traffic to rotating pcapng files."""

    STATUS = RecordStatus
    WEB_UI_MAY_USE = True
