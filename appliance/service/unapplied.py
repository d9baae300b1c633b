"""What has changed since a live chain was given its deployment."""

from dataclasses import dataclass
from pathlib import Path

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.cluster import identity
from appliance.core.errors import BadInputError
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import deployments, file_copies
from appliance.sets import versions


@dataclass(frozen=True)
class Unapplied:
    files: list[Path]
    sets: dict[str, int]
    """The newest version of each."""
    workers: list[str]
    """Those that a reload has not reached."""

    def lines(self) -> list[str]:
        return [
            *(f"a change to {path}" for path in self.files),
            *(f"version {number} of {name}" for name, number in self.sets.items()),
            *(f"a reload that has not reached {name}" for name in self.workers),
        ]


def source_differs(running: Deployment) -> bool:
    if (source := running.source) is None:
        return False
    try:
        text = chainfile.read(source)
        if text == running.text:
            return False
        written = chainfile.parse(source, text, running.member).chain
        return written.model_dump() != running.chain.model_dump()
    except BadInputError:  # it is gone, or half edited
        return True


def of(instance: Instance) -> Unapplied:
    running, newest = deployments.of(instance), versions.latest()
    file, source = running.file, running.source
    originals = {} if running.base and identity.is_member() else running.files  # another member's
    inputs = ((file.locate(name), digest) for name, digest in originals.items())
    return Unapplied(
        [
            *([source] if source and source_differs(running) else []),
            *(path for path, digest in inputs if not digest or file_copies.digest(path) != digest),
        ],
        {name: newest[name] for name, n in running.sets.items() if newest.get(name, n) != n},
        loaded_rules.behind(instance),
    )


def problems(instance: Instance) -> list[str]:
    record = instance.record
    if not record.is_interrupted():
        return []
    strays = [each.name for each in record.strays() if instance.is_running(each.name)]
    left = f", and has left {', '.join(strays)} running" if strays else ""
    return [f"a change was interrupted{left}. Reload the chain to put that right"]
