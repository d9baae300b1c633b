"""Makes this member's chains fit the cluster's records."""

from contextlib import suppress
from pathlib import Path

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.cluster import identity
from appliance.cluster.store import Store
from appliance.core import release
from appliance.core.errors import BadInputError, NotFoundError, TandemError
from appliance.runtime import instance as instances
from appliance.service import applied, deployments, file_copies, local_chains
from appliance.service.change.apply import NeedsRestartError, Options
from appliance.service.cluster_changes import content, ledger, own_sets, restarts
from appliance.service.cluster_changes.calls import Manner
from appliance.service.cluster_changes.records import ChainRecord
from appliance.service.results import ChainChange
from appliance.sets import replicas

STOPPED_HERE = "it has been stopped on that host alone"
OWN_CHAIN = "it runs a chain of that name with `cluster: off`"
BEHIND = "it is still catching up"


def live() -> dict[str, Deployment]:
    """By name, with those that have `cluster: off`. One that a crash has left is not live."""
    found = (each for each in instances.running() if each.record.ready and each.is_running())
    return {each.record.name: deployments.of(each) for each in found}


def last_run(name: str) -> Deployment | None:
    """What this member would start of the cluster's chain, if it could not ask etcd."""
    last = applied.of(name) if name in ledger.chains() else None
    return last.deployment() if last and not last.stopped and last.chain.is_clustered else None


def describe(deployment: Deployment) -> ChainRecord:
    sets = deployment.sets.items()
    return ChainRecord.model_validate(
        {
            "name": deployment.name,
            "base": deployment.file.folder,
            "sets": {name: replicas.keys(name).get(number, "") for name, number in sets},
            **deployment.model_dump(include={"text", "source", "files", "prefixes", "runtime"}),
        }
    )


def content_of(deployment: Deployment | None) -> str:
    return describe(deployment).content if deployment else ""


def _holds_the_same(source: Path, record: ChainRecord) -> bool:
    """Whether this host's own files would give that very deployment."""
    with suppress(BadInputError):
        if chainfile.read(source) == record.text:
            locate = Deployment(text=record.text, source=source).file.locate
            return all(file_copies.digest(locate(n)) == e for n, e in record.files.items())
    return False


def chain_of(record: ChainRecord) -> Chain:
    """Another member has read its text, so only an older release finds fault with that."""
    own, name = identity.required().name, record.name
    try:
        chain = chainfile.parse(record.source or chainfile.UNNAMED, record.text, own).chain
    except BadInputError as error:
        cure = f"This member has Tandem {release.version()}. Upgrade it before you use that"
        raise BadInputError(f"{error}\n{cure}") from None
    if chain.name != name or not chain.is_clustered:
        raise BadInputError(f"the cluster's record of {name} is of another chain")
    return chain


def deployment_of(record: ChainRecord) -> Deployment:
    """For this host. What that lacks is fetched."""
    own, chain = identity.required().name, chain_of(record)
    running, last = live().get(record.name), applied.of(record.name)
    for file, digest in record.files.items():
        if digest:
            content.require_copy(file, digest, record.member)
    earlier = running or last
    sources = filter(None, (earlier.source if earlier else None, record.source))
    source = next((each for each in sources if _holds_the_same(each, record)), None)
    present = {program: path for program, path in record.prefixes.items() if path.is_dir()}
    return Deployment(
        text=record.text,
        source=source,
        base=record.base if not source and (record.source or record.files) else None,
        sets={n: own_sets.number_of(n, key, record.member) for n, key in record.sets.items()},
        files=record.files,
        prefixes=deployments.prefixes_for(
            chain, running, present | (last.prefixes if last else {})
        ),
        runtime=record.runtime,
        member=own if chain.cluster.members else None,
    )


def is_own(name: str) -> bool:
    """Whether this host has the name for a chain with `cluster: off` that is up, or should be."""
    last = applied.of(name)
    own = live().get(name) or (last if last and not last.stopped else None)
    return own is not None and not own.chain.is_clustered


def why_left_out(name: str, *contents: str) -> str:
    """Empty if this member runs one of these, and so can take part in a change."""
    running = live().get(name)
    if is_own(name):
        return OWN_CHAIN
    if name in ledger.stopped_here() and not running:
        return STOPPED_HERE
    return "" if content_of(running) in contents else BEHIND


def is_brought_along(running: Deployment, record: ChainRecord | None) -> bool:
    """Whether the cluster is to take this chain over from this host."""
    is_new = record is None or not (record.is_up or running.name in ledger.chains())
    return is_new and running.chain.is_clustered


def note_source(deployment: Deployment | None) -> None:
    if deployment and deployment.source:
        ledger.note_file(deployment.name, deployment.source, deployment.text)


def give(store: Store, wanted: Deployment, manner: Manner, note: str = "") -> ChainChange:
    """The caller has its turn. A restart waits until the chain is in the path again."""
    name = wanted.name
    if before := live().get(name):
        deployments.copy_files(before)  # which keeps them for going back
    if name not in ledger.chains():
        ledger.note_chain(name)
        note_source(before)
    may_restart = manner.may_restart or (bool(before) and restarts.is_covered(name))
    options = Options(may_restart, manner.reloads_anyway)
    with restarts.Restart(store, name, manner.may_restart) as restart:
        seconds = manner.timeout_seconds
        try:
            result = local_chains.deploy(
                name, lambda _: wanted, options, seconds, note, restart.leave
            )
        except NeedsRestartError as error:
            raise (error if restarts.is_alone() else restarts.uncovered(name)) from None
        if problem := restart.come_back():
            raise TandemError(problem)
    ledger.let_start(name)
    return result


def withdraw(name: str, forgets: bool = False) -> list[str]:
    """Stop a chain that the cluster no longer runs. Returns warnings."""
    warnings = local_chains.stop(name, for_good=True)
    seen = ledger.chain(name).seen_files
    ledger.note_chain(name, seen_files={path: e for path, e in seen.items() if path.exists()})
    ledger.let_start(name)
    if forgets:
        with suppress(NotFoundError):
            local_chains.forget(name)
        ledger.forget_chain(name)
    return warnings


def take(store: Store, record: ChainRecord, manner: Manner) -> tuple[str, list[str]]:
    """The caller has its turn. Returns the effect, and warnings."""
    name = record.name
    if record.is_up:
        wanted, last = deployment_of(record), applied.of(name)
        is_news = not (wanted.source or (last and last.text == wanted.text))
        result = give(store, wanted, manner, note=f"from {record.member}" if is_news else "")
        note_source(wanted)
        ledger.note_chain(name, revision=record.revision)
        return result.effect, result.warnings
    if name not in ledger.chains():
        return "none", []
    if (last := applied.of(name)) and not last.chain.is_clustered:
        ledger.forget_chain(name)
        return "none", []
    warnings = withdraw(name, forgets=record.state == "forgotten")
    if not record.revision:  # its first start is being undone
        applied.forget(name)
    return "stop", warnings
