"""Where a function finds its files: on this host, or in a guest."""

from dataclasses import dataclass, field
from pathlib import Path

GUEST_PROGRAMS = Path("/opt/tandem")
GUEST_LIBRARIES = Path("/usr/local/lib")


@dataclass(frozen=True)
class PathMap:
    moves: dict[Path, Path] = field(default_factory=dict)
    """Files and folders of the host, and where they are instead. The first that fits is used."""

    @property
    def is_guest(self) -> bool:
        return bool(self.moves)

    def __call__(self, path: Path) -> str:
        for here, there in self.moves.items():
            if path.is_relative_to(here):
                return str(there / path.relative_to(here))
        return str(path)


HOST = PathMap()


@dataclass(frozen=True)
class Invocation:
    """How a function is started, with paths as it will see them."""

    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    spool: Path | None = None
    """Where it writes unified2, if it writes no EVE itself. This path is the host's."""
    reads: list[Path] | None = None
    """What it needs of the host's files once it has started. None if it cannot do without root."""


@dataclass(frozen=True)
class GuestFiles:
    """What a front end or an engine needs in its guest's image."""

    files: dict[Path, Path]
    """Programs, libraries and folders of libraries on this host, and their places in the guest."""
    supplied: Path | None = None
    """The operator's own program, if it is one of those."""
    roots: dict[Path, dict[str, str]] = field(default_factory=dict)
    """Those of the folders that hold a program with all of its own libraries, and are copied
    whole. For each, the versions of the packages in it."""
    packages: list[str] = field(default_factory=list)
    """Debian's, for apt."""
    check: list[str] = field(default_factory=list)
    """A command that must succeed in the finished guest."""
