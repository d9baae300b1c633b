"""Makes deployments: from a chain file as things now are, or from a chain that is up."""

from collections.abc import Mapping
from pathlib import Path

from appliance.chain import chainfile, step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.cluster import identity
from appliance.core import settings
from appliance.functions import inspection
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import file_copies


def _inputs(file: ChainFile, sets: Mapping[str, int]) -> dict[str, Path]:
    names = (name for step in file.chain.steps for name in step.settings.inputs())
    return {name: file.locate(name) for name in names if name not in sets}


def _lists(file: ChainFile) -> dict[str, int]:
    found = step_files.lists(file)
    for index, step in enumerate(file.chain.steps):
        for name in found.keys() & step.settings.inputs():
            raise file.error(
                ("steps", index, step.kind),
                f"{name} is a list of this chain, so it cannot also name a file. Write ./{name}",
            )
    return found


def prefixes_for(
    chain: Chain, live: Deployment | None, last: Mapping[str, Path]
) -> dict[str, Path]:
    """Where the operator's programs are that a chain needs."""
    known = {**last, **settings.install_prefixes(), **(live.prefixes if live else {})}
    needed = {chain.front, *(step.engine for _, step in chain.inspect_steps())}
    return {name: prefix for name, prefix in known.items() if name in needed}


def _member(chain: Chain, earlier: Deployment | None) -> str | None:
    """A host that has left its cluster keeps the ports and cores that were its own."""
    if not chain.cluster.members:
        return None
    return own.name if (own := identity.own()) else earlier.member if earlier else None


def resolve(
    file: ChainFile,
    live: Deployment | None = None,
    last: Deployment | None = None,
    runtime: str | None = None,
    accepts_empty: bool = False,
) -> Deployment:
    """With the newest version of each set, and each file as it now is.

    A chain that is `live` keeps its runtime and the operator's programs. One that starts uses the
    programs that it `last` ran with, unless the operator now names others. One that the web UI
    has taken over from a file keeps the files that root gave it. An empty block list is
    refused, unless the chain has run with that very file, or this `accepts_empty` ones.
    """
    sets = inspection.newest_sets(file) | _lists(file)
    if live and live.chain.runtime == file.chain.runtime:
        runtime = live.runtime
    digests = {name: file_copies.digest(path) for name, path in _inputs(file, sets).items()}
    if file.base and (earlier := live or last):
        digests = {name: earlier.files.get(name, "") for name in digests}
    elif not accepts_empty:
        before = earlier.files if (earlier := live or last) else {}
        step_files.refuse_empty(file, dict(digests.items() & before.items()))
    return Deployment(
        text=file.text,
        source=None if file.path == chainfile.UNNAMED else file.path.absolute(),
        base=file.base,
        sets=sets,
        files=digests,
        prefixes=prefixes_for(file.chain, live, last.prefixes if last else {}),
        runtime=runtime,
        member=_member(file.chain, live or last),
    )


def _of_first_release(instance: Instance) -> Deployment:
    """The first release noted no digests. A file that is older than the chain's last change is
    taken to be the one that it runs."""
    record = instance.record
    known = Deployment(text=record.text, source=record.source, sets=loaded_rules.sets_of(instance))
    rules = {name for _, step in known.chain.inspect_steps() for name in step.inputs()}
    rules_given = (instance.folder / "record.json").stat().st_mtime
    steps_given = min(each.stat().st_mtime for each in instance.folder.glob("**/front.json"))
    digests = {}
    for name, path in _inputs(known.file, known.sets).items():
        digest, given = file_copies.digest(path), rules_given if name in rules else steps_given
        digests[name] = digest if digest and not file_copies.changed_since(path, given) else ""
    return known.model_copy(update={"files": digests, "runtime": record.runtime})


def of(instance: Instance) -> Deployment:
    """What a chain that is up runs."""
    return instance.record.deployment or _of_first_release(instance)


def copy_files(deployment: Deployment) -> list[str]:
    """Returns warnings. A full disk must not keep a chain from starting."""
    try:
        for name, digest in deployment.files.items():
            if digest:
                file_copies.keep(deployment.file.locate(name), digest)
    except OSError as error:
        return [
            f"the files of {deployment.name} cannot be copied ({error.strerror}), so every later "
            "change will read them again"
        ]
    return []


def lost_files(deployment: Deployment) -> list[Path]:
    """Those that are no longer what it names, and of which there is no copy."""
    file = deployment.file
    return [
        file.locate(name)
        for name, digest in deployment.files.items()
        if name not in file.copies and file_copies.digest(file.locate(name)) != digest
    ]
