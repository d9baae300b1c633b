"""The folder that scripts/fetch-suricata makes: Debian 13's Suricata and its libraries."""

from pathlib import Path

RELEASE = "trixie"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
MAGIC = "usr/lib/file/magic.mgc"
_LIST = "packages"


def is_root(folder: Path) -> bool:
    return (folder / _LIST).is_file()


def parse(listing: str) -> dict[str, str]:
    return {name: version for name, version in map(str.split, listing.splitlines())}


def packages(root: Path) -> dict[str, str]:
    """Their versions, by name."""
    return parse((root / _LIST).read_text())
