"""The steps that copy traffic."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from appliance.chain.fields import Selective, Text
from appliance.chain.ports import TapPort

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class Files(Selective):
    """A step with a recorder, which writes rotating files."""

    folder: Text | None = Field(
        default=None,
        description="For its files, relative to the chain file. By default, one in Tandem's state.",
    )
    file_mb: int = Field(default=100, ge=1, le=1 << 16, description="The size of each file.")
    files: int = Field(default=10, ge=1, le=10_000, description="How many files are kept.")

    def suffix(self) -> str:
        return "pcapng"

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | (chain.channel_config() if self.worker_count() else {})

    def identity(self) -> object:
        return self.model_dump(exclude={"match", "mark"})

    def is_passive(self) -> bool:
        return True

    def worker_count(self) -> int:
        return 1


class Record(Files):
    """Writes traffic to rotating pcapng files."""


class Mirror(Files):
    """Copies traffic to an interface, for tcpdump or Zeek, or to rotating pcapng files."""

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

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | ({"kind": "record"} if self.folder else {})

    def worker_count(self) -> int:
        return 0 if self.interface else 1

    def tap(self) -> str | None:
        return self.interface
