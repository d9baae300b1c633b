"""Who the members are, from a file that the daemon keeps. So it is known without etcd."""

from pathlib import Path

from pydantic import Field

from appliance.cluster import identity
from appliance.cluster.identity import Host
from appliance.cluster.records import Record
from appliance.core import files

MOST = 9
"""Every member votes, and each write waits for most of them."""
NUMBER_MAX = (1 << 13) - 1


class Member(Host):
    fingerprint: str
    """The SHA-256 of its certificate. No other certificate is taken for this member's."""
    serial: int
    number: int = Field(default=1, ge=1, le=NUMBER_MAX)
    """No other member has it. It tells this one's alerts from theirs."""
    is_joining: bool = False
    """It does not vote yet, and is forgotten unless its join finishes."""
    invitation: str = ""


class Roster(Record):
    members: list[Member] = Field(default=[])
    revoked: list[int] = Field(default=[])
    """The serial numbers of former members' certificates."""


def _path() -> Path:
    return identity.folder() / "members.json"


def roster() -> Roster:
    try:
        return Roster.model_validate_json(_path().read_bytes())
    except (FileNotFoundError, ValueError):  # the daemon writes it again from etcd
        return Roster()


def save(wanted: Roster) -> None:
    if wanted != roster():
        files.write(_path(), wanted.model_dump_json(), 0o600)


def known() -> list[Member]:
    """By name, with this host and with witnesses."""
    return [each for each in roster().members if not each.is_joining]


def others() -> list[Member]:
    """With witnesses."""
    own = identity.own()
    return [each for each in known() if own and each.name != own.name]


def majority(voters: int) -> int:
    return voters // 2 + 1


def _removal() -> Path:
    return identity.folder() / "removed"


def is_removed() -> bool:
    """Whether this host has learnt that the others have removed it."""
    return _removal().exists()


def note_removal() -> None:
    _removal().touch(0o600)


def forget_removal() -> None:
    _removal().unlink(missing_ok=True)
