"""The front end's own copies of its steps' files. A copy's name has the digest of its content,
so it stays the same across the front end's restarts."""

import hashlib
from pathlib import Path

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.plan import CAPTURE
from appliance.chain.steps import KINDS
from appliance.chain.steps.base import FrontFile
from appliance.core import files

_DIGITS = 16


def _write(owner: str, contents: dict[str, FrontFile], folder: Path) -> dict[str, Path]:
    copies = {}
    for key, each in contents.items():
        digest = hashlib.sha256(each.content).hexdigest()[:_DIGITS]
        copies[key] = path = folder / f"{owner}-{digest}.{each.suffix}"
        if not path.exists():
            files.write(path, each.content, durable=False)
    return copies


def write(file: ChainFile, index: int, folder: Path) -> dict[str, Path]:
    """Returns a step's copies, by their keys in its configuration."""
    return _write(file.chain.steps[index].kind, step_files.for_front(file, index), folder)


def write_for_capture(file: ChainFile, folder: Path) -> dict[str, Path]:
    return _write(CAPTURE, step_files.for_capture(file), folder)


def found_in(folder: Path) -> list[Path]:
    patterns = (f"{owner}-{'[0-9a-f]' * _DIGITS}.*" for owner in (*KINDS, CAPTURE))
    return [path for pattern in patterns for path in folder.glob(pattern)]


def remove_unused(config: Path) -> None:
    """Those beside a front end's configuration that it does not name."""
    text = config.read_text()
    for copy in found_in(config.parent):
        if copy.name not in text:
            copy.unlink()
