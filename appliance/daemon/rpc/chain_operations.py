"""The controller's operations on chains."""

from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from appliance.chain.flow_filter import FlowFilter
from appliance.chain.steps.status import FirewallHits
from appliance.core.complaints import shape
from appliance.core.names import NAME, NAME_ADVICE
from appliance.core.progress import stage
from appliance.daemon.rpc.registry import job, quick, uploaded
from appliance.runtime import blocking
from appliance.runtime.status import Block, BlockChange
from appliance.service import chains as live_chains
from appliance.service import (
    comparison,
    composing,
    firewall_hits,
    host_ports,
    live_flows,
    saved_chains,
)
from appliance.service.results import (
    Base,
    ChainChange,
    ChainDetail,
    ChainDifference,
    ChainSummary,
    ChainVersion,
    Comparison,
    HostPort,
    Merge,
    Stopped,
    Validation,
)

Name = Annotated[str, Field(pattern=shape(f"^{NAME.pattern}$", NAME_ADVICE))]
Document = dict[str, Any]


@quick
def chains() -> list[ChainSummary]:
    return saved_chains.listing()


@quick
def chain(name: Name) -> ChainDetail:
    return saved_chains.detail(name)


@quick
def chain_history(name: Name) -> list[ChainVersion]:
    return saved_chains.history(name)


def _text(yaml: str | None, document: Document | None, base: Base | None) -> str:
    if yaml is not None:
        return yaml
    if base is None:
        return composing.as_yaml(document)
    return composing.edited(base.yaml, document, base.document)


@quick
def validate_chain(
    yaml: str | None, document: Document | None, base: Base | None = None
) -> Validation:
    return composing.validate(_text(yaml, document, base))


@quick
def generated(
    yaml: str | None, document: Document | None, base: Base | None = None
) -> dict[str, str]:
    return composing.generated(_text(yaml, document, base))


@quick
def save_chain(
    name: Name,
    yaml: str | None,
    document: Document | None,
    based_on: int,
    note: str,
    base: Base | None = None,
) -> ChainDetail:
    if yaml is None and base is None:
        yaml = saved_chains.as_text(name, document, based_on)
    return saved_chains.save(name, _text(yaml, document, base), based_on, note)


@quick
def merge_chain(name: Name, yaml: str, based_on: int) -> Merge:
    return saved_chains.merge(name, yaml, based_on)


@quick
def chain_difference(name: Name, version: int | None, rollback: bool = False) -> ChainDifference:
    return saved_chains.difference(name, version, rollback)


@quick
def chain_hits(name: Name) -> list[FirewallHits]:
    return firewall_hits.of(name)


@quick
def ports_of_host() -> list[HostPort]:
    return host_ports.listing()


@quick
def delete_chain(name: Name) -> None:
    saved_chains.delete(name)


@quick
def flows(
    name: Name,
    wanted: FlowFilter,
    limit: Annotated[int, Field(ge=1, le=1000)],
    cursor: Annotated[int, Field(ge=0, lt=1 << 32)],
) -> live_flows.Flows:
    return live_flows.search(name, wanted, limit, cursor)


@quick
def blocks(name: Name) -> list[Block]:
    return list(islice(blocking.blocks(name), 1000))


@quick
def block(name: Name, address: str, seconds: int) -> BlockChange:
    return blocking.block(name, address, seconds)


@quick
def unblock(name: Name, address: str) -> BlockChange:
    return blocking.unblock(name, address)


@job
def apply_chain(name: Name, version: int, reviewed: str | None = None) -> ChainChange:
    stage("Checking and compiling the rules, and changing the chain")
    return saved_chains.apply(name, version, reviewed)


@job
def roll_back_chain(
    name: Name, version: int, based_on: int, reviewed: str | None = None
) -> ChainChange:
    stage("Checking and compiling the rules, and changing the chain")
    return saved_chains.roll_back(name, version, based_on, reviewed)


@job
def reload_chain(name: Name) -> ChainChange:
    stage("Checking and compiling the rules")
    return live_chains.reload(name)


@job
def stop_chain(name: Name) -> Stopped:
    stage("Stopping the chain")
    return saved_chains.stop(name)


@job
def try_chain(name: Name, fix_checksums: bool, yaml: str | None = None) -> Comparison:
    """A draft or else the newest version, beside the applied one."""
    running = saved_chains.running(name)
    text = saved_chains.history(name)[0].yaml if yaml is None else yaml
    wanted = saved_chains.wanted(name, text, running)
    trial = (uploaded(), fix_checksums, stage)
    before = comparison.outcome(running.file, *trial) if running else None
    return comparison.compare(before, comparison.outcome(wanted.file, *trial))
