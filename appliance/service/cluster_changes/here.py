"""What a member does with one of the cluster's chains on its own host alone."""

from contextlib import suppress

from appliance.chain.chainfile import ChainFile
from appliance.cluster import draining, identity
from appliance.cluster.store import NoQuorumError, Store
from appliance.core.errors import ConflictError
from appliance.service import applied, local_chains
from appliance.service.change.apply import FAILURES, Options
from appliance.service.cluster_changes import chains, ledger, own_chains, restarts, sets
from appliance.service.cluster_changes.calls import Manner
from appliance.service.cluster_changes.records import ChainRecord
from appliance.service.results import ChainChange


def stop(name: str) -> list[str]:
    """It stays down until `tandem up`, `tandem drain --undo` or the controller's next start."""
    ledger.stop_here(name)
    with ledger.turn(ChainRecord.lock_name(name)):
        ledger.stop_here(name)  # a start that was under way has taken it away
        return local_chains.stop(name, for_good=False)


def _start_as_last(name: str) -> ChainChange | None:
    if name in own_chains.live() or not (last := own_chains.last_run(name)):
        return None
    result = local_chains.deploy(name, lambda _: last, Options())
    ledger.let_start(name)
    return result


def _start(name: str) -> ChainChange | None:
    try:
        record = chains.on_record(name)
    except NoQuorumError:
        if result := _start_as_last(name):
            result.warnings.append(f"there is no quorum, so {name} runs as it last did here")
            return result
        raise
    if not (record and record.is_up):
        return None
    sets.catch_up_all(store := Store(identity.required()))
    result = own_chains.give(store, own_chains.deployment_of(record), Manner())
    ledger.note_chain(name, revision=record.revision)
    return result


def start(file: ChainFile) -> ChainChange | None:
    """As the cluster runs it, whatever the file says. None if the cluster does not run it."""
    name = file.chain.name
    with ledger.turn(ChainRecord.lock_name(name)):
        if name in own_chains.live():
            return None
        result = _start(name)
    if result is None and draining.is_draining():
        raise ConflictError(
            f"this host is drained, and the cluster does not run {name}",
            "Start it on another member, or run `tandem drain --undo` first",
        )
    if result and own_chains.live()[name].text != file.text:
        result.warnings.append(
            f"{name} has been started as the cluster runs it, and {file.path} is different. "
            "`tandem reload` applies that to every member"
        )
    return result


def _resume(name: str) -> None:
    if name not in ledger.stopped_here():
        _start_as_last(name)


def _fit(store: Store, name: str) -> None:
    # In this order, a change that has reached this member is either locked or on record.
    if name in ChainRecord.being_changed(store):
        return
    if not (record := ChainRecord.read(store, name)):
        _resume(name)
    elif own_chains.why_left_out(name, record.content) == own_chains.BEHIND or not record.is_up:
        own_chains.take(store, record, Manner(may_restart=restarts.is_alone()))


def catch_up(name: str) -> None:
    """If the cluster's deployment cannot be had, a chain that is down starts as it last ran."""
    with ledger.turn(ChainRecord.lock_name(name)):
        try:
            _fit(Store(identity.required(), patience=0), name)
        except FAILURES as error:
            if isinstance(error, NoQuorumError):
                return _resume(name)
            with suppress(*FAILURES):
                _resume(name)
            raise


def leaves_to_cluster(name: str, file: ChainFile | None, is_starting: bool) -> bool:
    """Whether the controller is to keep off a chain, since its file may be older than the cluster's
    deployment. A file counts once it has changed, and the controller is told to reload."""
    running = own_chains.live().get(name) if identity.with_chains() else None
    own = file or running or applied.of(name)
    if not identity.with_chains() or not (own and own.chain.is_clustered):
        return False
    if not (name in ledger.chains() and applied.of(name)):
        record = chains.on_record(name)
        if not (record and record.revision) or record.state == "forgotten":
            return False
    if file is None:
        return is_starting or not running
    seen = ledger.chain(name).seen_files.get(file.path)
    if is_starting and seen is None:
        ledger.note_file(name, file.path, file.text)
    if is_starting:
        return True
    return seen == ledger.text_digest(file.text) and not (running and running.source == file.path)
