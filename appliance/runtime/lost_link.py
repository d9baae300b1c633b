"""The note that one side of a chain has no link, and what has been done about it."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from appliance.core import files
from appliance.core.errors import TandemError
from appliance.host import commands


class LostLink(BaseModel):
    """Ports are named as in the chain file."""

    port: str
    lowered: str | None = None
    """The port on the other side, if it has been set down for that."""


def _path(chain_folder: Path) -> Path:
    return chain_folder / "lost-link.json"


def read(chain_folder: Path) -> LostLink | None:
    try:
        return LostLink.model_validate_json(_path(chain_folder).read_bytes())
    except FileNotFoundError:
        return None


def write(chain_folder: Path, note: LostLink | None) -> None:
    if note:
        files.write(_path(chain_folder), note.model_dump_json(), durable=False)
    else:
        _path(chain_folder).unlink(missing_ok=True)


def raise_interface(name: str) -> None:
    with suppress(TandemError):  # it has gone, or was a PCI port of a switch that has
        commands.run("ip", "link", "set", "dev", name, "up")
