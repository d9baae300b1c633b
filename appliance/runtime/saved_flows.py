"""Keeps a chain's flows from `down` to `up`. Only the front end reads them.

A front end, or its relay, empties its file in the run folder when it starts, and fills it when it
stops in good order. Between two runs that file waits in the state folder.
"""

import logging
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from appliance.chain.fields import BLOCKS_MAX
from appliance.chain.plan import FRONT
from appliance.core import paths
from appliance.host import facts

FLOWS = f"{FRONT}.flows"
LEDGER = "ledger"
"""What a front end's ips steps have let through or blocked, in case it is killed."""
JOURNAL = f"{FRONT}.journal"
"""Likewise its translated and marked flows, and its blocks. It is sparse, and filled from its
start."""

LIFETIME_SECONDS = 7440
"""The flow table's longest timeout."""

_HEADER_BYTES, _FLOW_BYTES = 1024, 80
_BINDINGS, _BINDING_BYTES = 3 << 16, 44
"""Of one nat step."""
_JOURNAL_HEADER_BYTES, _JOURNAL_ENTRY_BYTES, _JOURNAL_BYTES_MAX = 4096, 96, 256 << 20
_LEDGER_BYTES = 16 << 20
_SO_NETNS_COOKIE = 71

_log = logging.getLogger(__name__)


def most_bytes(max_flows: int) -> int:
    return _HEADER_BYTES + _FLOW_BYTES * max_flows + _BINDING_BYTES * _BINDINGS


def journal_bytes(max_flows: int) -> int:
    """A power of two, since a guest sees it as a device's memory."""
    wanted = _JOURNAL_HEADER_BYTES + _JOURNAL_ENTRY_BYTES * (max_flows + _BINDINGS + BLOCKS_MAX)
    return min(1 << (wanted - 1).bit_length(), _JOURNAL_BYTES_MAX)


def network() -> int:
    """Tells this network namespace from any other, even from one that has been deleted. The
    host's own has the same number after each boot."""
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        return int.from_bytes(probe.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8), "little")
    return facts.network_namespace()


def _folder() -> Path:
    return paths.state_dir() / "flows"


def _kept(chain: str, namespace: int, name: str) -> Path:
    """A chain that comes up in another namespace is on other wires."""
    return _folder() / f"{chain}.{namespace}.{name}"


def _copy(source: Path, target: Path) -> None:
    """Holes at the end of a file are left out."""
    with source.open("rb", buffering=0) as old, os.fdopen(_create(target), "wb") as new:
        size, end = os.fstat(old.fileno()).st_size, 0
        with suppress(OSError):  # there is no more data
            while end < size:
                end = old.seek(old.seek(end, os.SEEK_DATA), os.SEEK_HOLE)
        old.seek(0)
        while old.tell() < end and (data := old.read(min(1 << 20, end - old.tell()))):
            new.write(data)


def _create(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _has_entries(journal: Path) -> bool:
    if not _JOURNAL_HEADER_BYTES < _size(journal) <= _JOURNAL_BYTES_MAX:
        return False
    with journal.open("rb") as file:
        file.seek(_JOURNAL_HEADER_BYTES)
        return any(file.read(_JOURNAL_ENTRY_BYTES))  # its first place has been used


def forget(chain: str) -> None:
    for path in _folder().glob(f"{chain}.*"):
        with suppress(FileNotFoundError):
            path.unlink()


def expire() -> None:
    for path in _folder().glob("*"):
        with suppress(FileNotFoundError):
            if abs(time.time() - path.stat().st_mtime) > LIFETIME_SECONDS:
                path.unlink()


def keep(run_folder: Path, namespace: int, max_flows: int) -> list[str]:
    """Once the front end has stopped. Returns warnings."""
    chain = run_folder.name
    forget(chain)
    expire()
    limits = {FLOWS: most_bytes(max_flows), LEDGER: _LEDGER_BYTES}
    names = [name for name, most in limits.items() if 0 < _size(run_folder / name) <= most][:1]
    if _has_entries(run_folder / JOURNAL):  # the front end may have been killed as it saved
        names.append(JOURNAL)
    try:
        for name in names:
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            _copy(run_folder / name, _kept(chain, namespace, name))
    except OSError as error:
        forget(chain)
        return [
            f"the open connections of {chain} will not survive a restart, because they "
            f"cannot be saved in {_folder()}: {error.strerror}"
        ]
    return []


def bring_back(run_folder: Path, namespace: int) -> None:
    """Before the front end starts. They stay until forget(), in case the chain does not come up."""
    expire()
    for name in (FLOWS, LEDGER, JOURNAL):
        if (kept := _kept(run_folder.name, namespace, name)).exists():
            try:
                _copy(kept, run_folder / name)
            except OSError as error:  # the front end ignores a part of a file
                _log.warning("the open connections of %s are lost: %s", run_folder.name, error)
