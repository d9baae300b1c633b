"""The record of what a chain has done to each of its kernel interfaces.

The supervisor changes it as interfaces come and go, so it is apart from the chain's own record.
Each port of the switch has a file in the chain's folder. One lock covers those of all chains.
"""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field

from appliance.core import files
from appliance.host import stacked

LOCK_SECONDS = 10

_log = logging.getLogger(__name__)


class Hold(BaseModel):
    path: Path = Field(default=Path(), exclude=True)
    port: str
    """The interface's name."""
    network: int
    vlans: list[int]
    """Those that the chain carries. None means all."""
    loader: Path | None
    """Of the tc programs. Without one, the port is not to be guarded."""

    index: int = 0
    """Of the interface that is taken, if any."""
    serial: int = 0
    """Counts the times that one has been taken."""
    appeared: float | None = None
    """When, by time.monotonic(), unless it was there from the start."""
    to_raise: bool = False
    """It has been down since it was taken, so nobody has set it down on purpose."""
    raised: bool = False
    made_qdisc: bool = False
    is_tap: bool = False
    devices: list[stacked.Device] = []
    """The host's, on top of it. The guard lets their frames through."""
    has_programs: bool = False
    has_hooks: bool = False
    """nftables guards it, in place of the programs."""
    bpf_failure: str = ""
    nftables_failure: str = ""

    @property
    def name(self) -> str:
        """On the switch."""
        return self.path.stem

    @property
    def assignment(self) -> Path:
        return self.path.with_suffix(".edge")

    @property
    def is_guarded_by_name(self) -> bool:
        return bool(self.loader) and not any(each.is_routed for each in self.devices)

    @property
    def is_guarded_by_frame(self) -> bool:
        return bool(self.loader) and not any(each.needs_all_frames for each in self.devices)

    def save(self) -> None:
        files.write(self.path, self.model_dump_json(), durable=False)


def folder_of(chain_folder: Path) -> Path:
    return chain_folder / "ports"


def of(chain_folder: Path) -> list[Hold]:
    try:
        paths = sorted(folder_of(chain_folder).iterdir())
    except (FileNotFoundError, NotADirectoryError):  # it has no kernel port, or has just stopped
        return []
    found = []
    for path in (each for each in paths if each.suffix == ".json"):
        with suppress(FileNotFoundError):  # it has just been given up
            found.append(Hold.model_validate_json(path.read_bytes()))
            found[-1].path = path
    return found


def sharing(hold: Hold) -> list[Hold]:
    """The other holds on the same interface, of any chain."""
    return [
        other
        for chain_folder in hold.path.parents[2].iterdir()
        for other in of(chain_folder)
        if (other.network, other.index) == (hold.network, hold.index) and other.path != hold.path
    ]


@contextmanager
def locked(chain_folder: Path) -> Iterator[None]:
    """A supervisor that is frozen while it has the lock only delays the others."""
    handle = os.open(chain_folder.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        deadline = time.monotonic() + LOCK_SECONDS
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.005)
        else:
            _log.warning(
                "another process has held the lock on the chains' ports for %d s", LOCK_SECONDS
            )
        yield
    finally:
        os.close(handle)
