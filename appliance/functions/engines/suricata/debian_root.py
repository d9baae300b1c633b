"""The folder that scripts/fetch-suricata makes: Debian 13's Suricata and its libraries."""

from pathlib import Path

RELEASE = "trixie"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
MAGIC = "usr/lib/file/magic.mgc"
_LIST = "packages"


def is_root(folder: Path) -> bool:
    return (folder / _LIST).is_file()


def parse(listing: str) -> dict[str, str]:
    return dict(line.split() for line in listing.splitlines())


def packages(root: Path) -> dict[str, str]:
    """Their versions, by name."""
    return parse((root / _LIST).read_text())


def labelled(versions: dict[str, str]) -> dict[str, str]:
    """For a list of an image's packages, which has Debian 12's of the same libraries."""
    return {
        name if name == "suricata" else f"{name}/{RELEASE}": version
        for name, version in versions.items()
    }
