"""The deployment that each chain was last given. It outlasts the chain, and a reboot."""

import logging
from pathlib import Path
from typing import Literal

from appliance.chain.deployment import Deployment
from appliance.core import files, paths
from appliance.service import file_copies
from appliance.sets import versions

_log = logging.getLogger(__name__)


def _source_digest(deployment: Deployment) -> str:
    return file_copies.digest(deployment.source) if deployment.source else ""


class Applied(Deployment):
    """The format of applied/NAME.json."""

    format: Literal[1] = 1
    stopped: bool = False
    """Someone has stopped the chain by name, so the controller leaves it down."""
    source_when_stopped: str = ""
    """The digest of its file. A change to that starts the chain again."""

    def deployment(self) -> Deployment:
        """Where the version of a set is gone, with its newest."""
        newest = versions.latest()
        sets = {
            name: number if not number or versions.has(name, number) else newest.get(name, 0)
            for name, number in self.sets.items()
        }
        return Deployment(
            **self.model_dump(include={*Deployment.model_fields} - {"sets"}), sets=sets
        )

    def stays_down(self) -> bool:
        return self.stopped and _source_digest(self) == self.source_when_stopped

    def resumes(self) -> bool:
        """Whether it is the web UI's, and should be up. The first release kept a file for that."""
        in_file = self.source and self.source.parent == paths.web_chains_dir()
        return not self.stopped and (not self.source or bool(in_file and self.source.exists()))


def _path(name: str) -> Path:
    return paths.state_dir() / "applied" / f"{name}.json"


def of(name: str) -> Applied | None:
    try:
        return Applied.model_validate_json(_path(name).read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:
        _log.warning("%s is damaged, or from a later release, and is ignored", _path(name))
        return None


def deployment_of(name: str) -> Deployment | None:
    return last.deployment() if (last := of(name)) else None


def every() -> dict[str, Applied]:
    """By name, the latest first."""
    latest_first = sorted(_path("").parent.glob("*.json"), key=lambda each: -each.stat().st_mtime)
    return {path.stem: found for path in latest_first if (found := of(path.stem))}


def from_file(source: Path) -> Applied | None:
    return next((each for each in every().values() if each.source == source), None)


def remember(deployment: Deployment, stopped: bool = False) -> None:
    name, digest = deployment.name, _source_digest(deployment) if stopped else ""
    record = Applied(**deployment.model_dump(), stopped=stopped, source_when_stopped=digest)
    if record != of(name):
        _path(name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write(_path(name), record.model_dump_json())
    old_file = paths.web_chains_dir() / f"{name}.yaml"
    if deployment.source != old_file:
        old_file.unlink(missing_ok=True)


def forget(name: str) -> None:
    _path(name).unlink(missing_ok=True)
    (paths.web_chains_dir() / f"{name}.yaml").unlink(missing_ok=True)
