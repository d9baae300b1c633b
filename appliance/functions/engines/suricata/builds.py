"""Keeps the builds that `tandem suricata update` has made, and the choice among them.

A build is a folder with a root and the plug-in that fits it. It never changes, so a worker that
was started from one can always be started again. The one that came with Tandem is the bundled one.
"""

import fcntl
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from appliance.core import files
from appliance.core.errors import TandemError
from appliance.functions.engines.suricata import debian_root
from appliance.host import native

PLUGIN = "tandem-suricata.so"
BUNDLED = "bundled"
_NAME = r"^\w[\w.-]*$"


class Choice(BaseModel):
    tandem: str = ""
    """A digest of the bundled build at the time. A plug-in fits only the Tandem that made it."""
    current: str = Field(BUNDLED, pattern=_NAME)
    previous: str | None = Field(None, pattern=_NAME)


def store() -> Path:
    """Each Tandem on this host has its own."""
    prefix = os.fsencode(Path(sys.prefix).resolve())
    stores = Path(os.environ.get("TANDEM_SURICATA_DIR", "/var/lib/tandem-suricata")).absolute()
    return stores / hashlib.sha256(prefix).hexdigest()[:8]


def folder(name: str) -> Path:
    return native.path("suricata/root").parent if name == BUNDLED else store() / name


def _this_tandem() -> str:
    bundled = folder(BUNDLED)
    digest = hashlib.sha256((bundled / PLUGIN).read_bytes())
    digest.update(repr(debian_root.packages(bundled / "root")).encode())
    return digest.hexdigest()


def _stored() -> Choice | None:
    path = store() / "choice.json"
    try:
        return Choice.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise TandemError(
            f"{path} is damaged. Delete it, and run `sudo tandem suricata update`"
        ) from None


def choice() -> Choice:
    stored = _stored()
    return stored if stored and stored.tandem == _this_tandem() else Choice()


def set_aside() -> Path | None:
    """The update that was in use until Tandem itself changed."""
    stored = _stored()
    if stored and stored.current != BUNDLED and stored.tandem != _this_tandem():
        return folder(stored.current)
    return None


def choose(name: str) -> None:
    """In one step, and so that a power cut leaves either choice whole."""
    chosen = Choice(tandem=_this_tandem(), current=name, previous=choice().current)
    os.sync()  # the build itself
    with files.replacing(store() / "choice.json") as draft:
        draft.write_text(chosen.model_dump_json())
        draft.chmod(0o644)


@contextmanager
def locked() -> Iterator[None]:
    store().mkdir(parents=True, exist_ok=True)
    handle = os.open(store(), os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TandemError("another command is changing Suricata. Wait for it") from None
        yield
    finally:
        os.close(handle)
