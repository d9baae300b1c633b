"""The controller's operations on chains."""

from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from appliance.chain.flow_filter import FlowFilter
from appliance.core.complaints import shape
from appliance.core.names import NAME, NAME_ADVICE
from appliance.core.progress import stage
from appliance.daemon.rpc.registry import job, quick, uploaded
from appliance.runtime import blocking
from appliance.runtime.status import Block, BlockChange
from appliance.service import chains as live_chains
from appliance.service import comparison, composing, live_flows, saved_chains
from appliance.service.results import (
    ChainChange,
    ChainDetail,
    ChainDifference,
    ChainSummary,
    ChainVersion,
    Comparison,
    Stopped,
    Validation,
)

Name = Annotated[str, Field(pattern=shape(f"^{NAME.pattern}$", NAME_ADVICE))]


@quick
def chains() -> list[ChainSummary]:
    return saved_chains.listing()


@quick
def chain(name: Name) -> ChainDetail:
    return saved_chains.detail(name)


@quick
def chain_history(name: Name) -> list[ChainVersion]:
    return saved_chains.history(name)


def _text(yaml: str | None, document: dict[str, Any] | None) -> str:
    return composing.as_yaml(document) if yaml is None else yaml


@quick
def validate_chain(yaml: str | None, document: dict[str, Any] | None) -> Validation:
    return composing.validate(_text(yaml, document))


@quick
def generated(yaml: str | None, document: dict[str, Any] | None) -> dict[str, str]:
    return composing.generated(_text(yaml, document))


@quick
def save_chain(
    name: Name, yaml: str | None, document: dict[str, Any] | None, based_on: int, note: str
) -> ChainDetail:
    return saved_chains.save(name, _text(yaml, document), based_on, note)


@quick
def chain_difference(name: Name, version: int | None) -> ChainDifference:
    return saved_chains.difference(name, version)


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
def apply_chain(name: Name, version: int) -> ChainChange:
    stage("Checking and compiling the rules, and changing the chain")
    return saved_chains.apply(name, version)


@job
def roll_back_chain(name: Name, version: int, based_on: int) -> ChainChange:
    stage("Checking and compiling the rules, and changing the chain")
    return saved_chains.roll_back(name, version, based_on)


@job
def reload_chain(name: Name) -> ChainChange:
    stage("Checking and compiling the rules")
    return live_chains.reload(name)


@job
def stop_chain(name: Name) -> Stopped:
    stage("Stopping the chain")
    return saved_chains.stop(name)


@job
def try_chain(name: Name, fix_checksums: bool) -> Comparison:
    """The newest version, beside the one that runs."""
    running = saved_chains.running(name)
    wanted = saved_chains.wanted(name, saved_chains.history(name)[0], running)
    trial = (uploaded(), fix_checksums, stage)
    before = comparison.outcome(running.file, *trial) if running else None
    return comparison.compare(before, comparison.outcome(wanted.file, *trial))
