from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from appliance.chain.fields import Text
from appliance.chain.ports import TapPort
from appliance.chain.steps.base import Recorder
from appliance.chain.steps.record import Record
from appliance.chain.steps.recording import Recording
from appliance.chain.steps.status import Count, Shown, StepStatus


class MirrorStatus(StepStatus):
    kind: Literal["mirror"]
    sent: Count
    missed: Count
    interface: Shown[str | None] = None
    folder: str = ""

    def line(self) -> str:
        target = self.interface or self.folder
        return f"mirror to {target}; packets: {self.listed('sent', 'missed')}"


class Mirror(Recording):
    """Copies traffic to an interface, for tcpdump or Zeek, or to rotating pcapng files."""

    STATUS = MirrorStatus
    FOLDED: ClassVar = {
        "Write files instead": "folder file_mb files",
    }
    WEB_UI_MAY_USE = True
    TAP_SETTING = "interface"
    CREATES_TAP = True

    interface: TapPort | None = Field(
        default=None, description="A kernel interface. If there is none of this name, one is made."
    )
    folder: Text | None = Field(
        default=None, description="Instead: a folder for files, relative to the chain file."
    )

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.interface is None) == (self.folder is None):
            raise ValueError("give it either `interface:` or `folder:`")
        return self

    def front_kind(self) -> str:
        return Record.kind() if self.folder else self.kind()

    def recorder(self) -> Recorder | None:
        return None if self.interface else super().recorder()

    def tap(self) -> str | None:
        return self.interface
