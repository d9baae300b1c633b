"""Says what a folder of guest images holds. It is manifest.json there."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from appliance.core.errors import TandemError
from appliance.images import cache

NAME = "manifest.json"
BUILD = "Run `sudo tandem images build`"

Role = Literal["front", "ids"]


class File(BaseModel):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    bytes: int
    sha256: str

    def verified(self, folder: Path) -> Path:
        path = folder / self.name
        if not path.is_file() or cache.sha256(path) != self.sha256:
            raise TandemError(f"{path} is missing, or does not match its checksum", BUILD)
        return path


class Program(BaseModel):
    description: str
    sha256: str | None = None
    """Of one that the operator supplied."""


class Image(BaseModel):
    disk: File
    programs: dict[str, Program]
    packages: dict[str, str]


class Manifest(BaseModel):
    format: Literal[1] = 1
    tandem: str
    source: str
    """A digest of the source of what Tandem has put in the guests."""
    tools: dict[str, str]
    kernel_version: str
    kernel: File
    initrd: File
    images: dict[Role, Image]
    hands_over_events: bool = False
    """Whether their agent has the stream of EVE records other than alerts."""
    front_reads_groups: bool = False
    """Whether their front ends know named groups, and the exempt hosts of a block list."""

    def files(self) -> list[File]:
        return [self.kernel, self.initrd, *(image.disk for image in self.images.values())]


def load(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / NAME).read_bytes())
    except FileNotFoundError:
        raise TandemError(f"{folder} holds no guest images", BUILD) from None
    except ValidationError:
        raise TandemError(f"{folder / NAME} is damaged, or from another release", BUILD) from None
