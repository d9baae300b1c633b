"""What a member does when the member on which a change is made calls it."""

from appliance.cluster import identity
from appliance.cluster.store import Store
from appliance.core.errors import BadInputError
from appliance.service import usage
from appliance.service.cluster_changes import ledger, own_chains, own_sets
from appliance.service.cluster_changes.calls import Answer, Call
from appliance.service.cluster_changes.records import ChainRecord, SetRecord
from appliance.sets import versions


def _prepare_chain(record: ChainRecord, content_before: str) -> Answer:
    """No traffic is touched. Even a member that is behind refuses what it could never run."""
    if own_chains.is_own(record.name):
        return Answer(left_out=own_chains.OWN_CHAIN)
    if not record.is_up:
        return Answer()
    own_chains.chain_of(record)
    if why := own_chains.why_left_out(record.name, content_before, record.content):
        return Answer(left_out=why)
    own_chains.deployment_of(record)
    return Answer()


def _take_chain(record: ChainRecord, call: Call) -> Answer:
    with ledger.turn(ChainRecord.lock_name(record.name)):
        if record.is_up and record.name in ledger.stopped_here():
            return Answer(left_out=own_chains.STOPPED_HERE)
        effect, warnings = own_chains.take(Store(identity.required()), record, call.manner)
    return Answer(effect=effect, warnings=warnings)


def _check_set(record: SetRecord) -> Answer:
    if record.is_deleted and record.name in ledger.sets() and record.name in versions.latest():
        usage.refuse_deletion(record.name)
    return Answer(left_out=own_sets.obstacle(record))


def to(call: Call) -> Answer:
    """`take_chain` starts processes, so it needs a main thread."""
    match call:
        case Call(action="prepare_chain", chain=ChainRecord() as chain):
            return _prepare_chain(chain, call.content_before)
        case Call(action="take_chain", chain=ChainRecord() as chain):
            return _take_chain(chain, call)
        case Call(action="check_set", set=SetRecord() as record):
            return _check_set(record)
        case Call(action="take_set", set=SetRecord() as record):
            with ledger.turn(SetRecord.lock_name(record.name)):
                own_sets.take(record)
        case Call(action="take_back_set"):
            with ledger.turn(SetRecord.lock_name(call.name)):
                own_sets.take_back(call.name, call.set, call.added)
        case _:
            raise BadInputError("the request is not well formed")
    return Answer()
