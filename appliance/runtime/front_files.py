"""The front end's own copies of its steps' files. A copy's name has the digest of its content,
so it stays the same across the front end's restarts."""

import hashlib
from pathlib import Path

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.steps import KINDS
from appliance.core import files

_DIGITS = 16


def write(file: ChainFile, index: int, folder: Path) -> dict[str, Path]:
    """Returns a step's copies, by their keys in its configuration."""
    kind, copies = file.chain.steps[index].kind, {}
    for key, each in step_files.for_front(file, index).items():
        digest = hashlib.sha256(each.content).hexdigest()[:_DIGITS]
        copies[key] = path = folder / f"{kind}-{digest}.{each.suffix}"
        if not path.exists():
            files.write(path, each.content, durable=False)
    return copies


def found_in(folder: Path) -> list[Path]:
    return [path for kind in KINDS for path in folder.glob(f"{kind}-{'[0-9a-f]' * _DIGITS}.*")]


def remove_unused(config: Path) -> None:
    """Those beside a front end's configuration that it does not name."""
    text = config.read_text()
    for copy in found_in(config.parent):
        if copy.name not in text:
            copy.unlink()
