"""What this member remembers of the cluster's chains and sets, so that it needs no etcd for it."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import Field

from appliance.cluster import identity
from appliance.cluster.records import Record
from appliance.core import files


class ChainNote(Record):
    revision: int = 0
    """The last that this member has been given."""
    seen_files: dict[Path, str] = Field(default={})
    """A digest of the text that each chain file here had when the chain last took notice of it."""


def _path(folder: str, name: str) -> Path:
    return identity.folder() / "changes" / folder / name


def _made(folder: str, name: str) -> Path:
    _path(folder, name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _path(folder, name)


def _names(folder: str) -> set[str]:
    return {each.name for each in _path(folder, "any").parent.glob("[!.]*")}


def chains() -> set[str]:
    """Those that this host has had as the cluster's. Any other it has brought along."""
    return _names("chains")


def chain(name: str) -> ChainNote:
    with suppress(FileNotFoundError, ValueError):
        return ChainNote.model_validate_json(_path("chains", name).read_bytes())
    return ChainNote()


def note_chain(name: str, **changes: object) -> None:
    before = chain(name)
    if (after := before.model_copy(update=changes)) != before or name not in chains():
        files.write(_made("chains", name), after.model_dump_json())


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def note_file(name: str, path: Path, text: str) -> None:
    note_chain(name, seen_files=chain(name).seen_files | {path: text_digest(text)})


def forget_chain(name: str) -> None:
    for folder in ("chains", "stopped"):
        _path(folder, name).unlink(missing_ok=True)


def stopped_here() -> set[str]:
    """The chains that someone has stopped on this host alone."""
    return _names("stopped")


def stop_here(name: str) -> None:
    _made("stopped", name).touch()


def let_start(name: str | None = None) -> None:
    for each in [name] if name else stopped_here():
        _path("stopped", each).unlink(missing_ok=True)


def sets() -> set[str]:
    """As chains(), of rule sets and lists."""
    return _names("sets")


def note_set(name: str) -> None:
    if name not in sets():
        files.write(_made("sets", name), "")


def forget_set(name: str) -> None:
    _path("sets", name).unlink(missing_ok=True)


@contextmanager
def turn(lock_name: str) -> Iterator[None]:
    """Keeps this member's catching up apart from a change that reaches it meanwhile."""
    with _made("turns", lock_name.replace("/", ".")).open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
