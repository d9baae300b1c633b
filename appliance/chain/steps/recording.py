"""What the steps with a recorder share."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from appliance.chain.fields import Location, Text
from appliance.chain.steps.base import Recorder, Selective

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class Recording(Selective):
    """A step with a recorder, which writes rotating files."""

    SUFFIX: ClassVar[str] = "pcapng"

    folder: Text | None = Field(
        default=None,
        description="For its files, relative to the chain file. By default, one in Tandem's state.",
    )
    file_mb: int = Field(
        default=100, ge=1, le=1 << 16, title="File size (MiB)", description="The size of each file."
    )
    files: int = Field(default=10, ge=1, le=10_000, description="How many files are kept.")

    def host_paths(self) -> Iterator[tuple[Location, str]]:
        if self.folder:
            yield ("folder",), "a folder"

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | (chain.channel_config() if self.recorder() else {})

    def recorder(self) -> Recorder | None:
        return Recorder(self.SUFFIX, self.file_mb << 20, self.files, self.folder)

    def is_passive(self) -> bool:
        return True

    def identity(self) -> object:
        return self.model_dump(exclude={"match", "mark"})
