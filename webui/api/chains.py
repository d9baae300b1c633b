"""Chains that are up, and those that are composed here."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, Field, model_validator

from appliance.chain.flow_filter import FlowFilter
from appliance.chain.model import Chain
from appliance.chain.steps.status import FirewallHits
from appliance.core import yaml_files
from appliance.core.models import Model, Omitted
from appliance.core.rpc import Job
from appliance.lists.kinds import Kind
from appliance.lists.results import ListChange, ListUpdate, UploadPreview
from appliance.rules.results import SetChange, SetCheck, SetUpdate
from appliance.runtime.status import Block as BlockedAddress
from appliance.runtime.status import BlockChange, ChainStatus, Rates
from appliance.service.live_flows import Flows
from appliance.service.results import (
    Base,
    ChainChange,
    ChainDetail,
    ChainDifference,
    ChainSummary,
    ChainVersion,
    Comparison,
    Drain,
    HostPort,
    Merge,
    RuleCosts,
    SetLoad,
    SetRollout,
    Stopped,
    Validation,
)
from appliance.service.trace.results import TracedPacket
from webui.api.routing import Body, Empty, Number, Upload, ask, hand_over, route, start_job

TEMPLATES = Path(__file__).parents[1] / "chain-templates.yaml"

JobResult = (
    ChainChange
    | Stopped
    | Drain
    | Comparison
    | RuleCosts
    | SetChange
    | SetUpdate
    | ListChange
    | UploadPreview
    | ListUpdate
    | SetCheck
    | SetLoad
    | SetRollout
    | TracedPacket
)


class Draft(Body):
    """A chain, as the text of its file or as the same in JSON."""

    yaml: str | None = None
    document: dict[str, Any] | None = None
    base: Base | None = Field(
        default=None, description="With `document`: the text whose comments and layout it keeps."
    )

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.yaml is None) == (self.document is None):
            raise ValueError("give either `yaml` or `document`")
        return self


class Saving(Draft):
    based_on: Number = Field(description="The version that you edited, or 0 for a new chain.")
    note: str = Field(default="", max_length=200)


class Merging(Body):
    yaml: str = Field(max_length=yaml_files.SIZE_MAX)
    based_on: Number = Field(description="The version that you edited.")


class Reviewed(Body):
    reviewed: str | None = Field(
        default=None,
        max_length=64,
        description="The difference's `review`. The job fails if any of that has changed since.",
    )


class Applying(Reviewed):
    version: Number = Field(description="The newest, which you have reviewed.")


class ChainRollback(Reviewed):
    version: Number
    based_on: Number = Field(description="The newest version that you know of.")


class WhichVersion(BaseModel):
    version: Number | None = None
    rollback: bool = Field(default=False, description="Rule sets and lists keep their versions.")


class Span(BaseModel):
    seconds: int = Field(default=900, ge=10, le=86400)


class FlowSearch(FlowFilter):
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: int = Field(default=0, ge=0, lt=1 << 32, description="An earlier answer's `next`.")


class WhichAddress(Body):
    address: str = Field(max_length=64)


class Block(WhichAddress):
    seconds: Number = 3600


class Trial(Upload):
    fix_checksums: bool = False


class ChainTrial(Trial):
    yaml: str | None = Field(default=None, description="A draft, in place of the newest version.")


class Statuses(Model):
    chains: list[ChainStatus]


class Series(Model):
    points: list[Rates]


class Blocks(Model):
    blocks: list[BlockedAddress]


class Template(Model):
    title: str
    about: str
    front: Omitted[str] = None
    steps: list[dict[str, Any]]


class Composer(Model):
    chain_schema: dict[str, Any] = Field(alias="schema")
    templates: list[Template]
    interfaces: list[str]
    ports: list[HostPort] = Field(description="Every Ethernet interface, with what uses it.")
    vm_sockets: list[str]
    rule_sets: list[str]
    lists: dict[str, Kind] = Field(description="What each stored list holds.")


class Hits(Model):
    firewalls: list[FirewallHits]


class Chains(Model):
    chains: list[ChainSummary]


class ChainHistory(Model):
    versions: list[ChainVersion]


@route("GET", "/status", "viewer")
def status() -> Statuses:
    """The health, counters and rates of each chain that is up."""
    return Statuses(chains=ask("status"))


@route("GET", "/jobs/<name>", "viewer")
def job(name: str) -> Job[JobResult]:
    """A slow operation's progress, and then its result or error."""
    return Job.model_validate(ask("find_job", name=name))


@route("GET", "/composer", "viewer")
def composer() -> Composer:
    """The chain file's JSON Schema, templates, and the ports, sets and lists to choose from."""
    return Composer(
        chain_schema=Chain.model_json_schema(),
        templates=yaml.safe_load(TEMPLATES.read_text()),
        interfaces=ask("interfaces"),
        ports=ask("ports_of_host"),
        vm_sockets=ask("vm_socket_ports"),
        rule_sets=[each["name"] for each in ask("rule_sets")],
        lists={each["name"]: each["kind"] for each in ask("stored_lists")},
    )


@route("POST", "/composer/validate", "viewer", audited=False)
def validate(json: Draft) -> Validation:
    """A draft in both forms, and each fault with its place. Changes nothing."""
    return Validation.model_validate(ask("validate_chain", **json.model_dump()))


@route("POST", "/composer/generated", "viewer", audited=False)
def generated(json: Draft) -> dict[str, str]:
    """The switch, front end, Click and engine configurations of a draft."""
    return dict(ask("generated", **json.model_dump()))


@route("GET", "/chains", "viewer")
def list_chains() -> Chains:
    """Saved and live chains, with their unapplied changes."""
    return Chains(chains=ask("chains"))


@route("GET", "/chains/<name>", "viewer")
def get_chain(name: str) -> ChainDetail:
    """A chain's newest version."""
    return ChainDetail.model_validate(ask("chain", name=name))


@route("PUT", "/chains/<name>", "operator")
def save_chain(name: str, json: Saving) -> ChainDetail:
    """Save a version. 409 if someone else has saved one since `based_on`."""
    return ChainDetail.model_validate(ask("save_chain", name=name, **json.model_dump()))


@route("POST", "/chains/<name>/merge", "operator", audited=False)
def merge_chain(name: str, json: Merging) -> Merge:
    """A draft joined with what others have saved since `based_on`. Changes nothing."""
    return Merge.model_validate(ask("merge_chain", name=name, **json.model_dump()))


@route("DELETE", "/chains/<name>", "operator")
def delete_chain(name: str) -> Empty:
    """Delete a chain that is not up, with its history."""
    ask("delete_chain", name=name)
    return Empty()


@route("GET", "/chains/<name>/history", "viewer")
def chain_history(name: str) -> ChainHistory:
    """Its versions, newest first."""
    return ChainHistory(versions=ask("chain_history", name=name))


@route("GET", "/chains/<name>/difference", "viewer")
def chain_difference(name: str, query: WhichVersion) -> ChainDifference:
    """From what is applied to a version, and what that would do to the chain's connections."""
    return ChainDifference.model_validate(ask("chain_difference", name=name, **query.model_dump()))


@route("GET", "/chains/<name>/hits", "viewer")
def chain_hits(name: str) -> Hits:
    """The applied firewall rules, and how often each has decided. None while it is stopped."""
    return Hits(firewalls=ask("chain_hits", name=name))


@route("GET", "/chains/<name>/series", "viewer")
def series(name: str, query: Span) -> Series:
    """Its rates over time."""
    return Series(points=ask("series", chain=name, seconds=query.seconds))


@route("GET", "/chains/<name>/flows", "viewer")
def flows(name: str, query: FlowSearch) -> Flows:
    """Its flows that fit a filter. The whole table is searched, for up to 2 s at a time."""
    wanted = query.model_dump(exclude={"limit", "cursor"})
    return Flows.model_validate(
        ask("flows", name=name, wanted=wanted, limit=query.limit, cursor=query.cursor)
    )


@route("GET", "/chains/<name>/blocks", "viewer")
def blocks(name: str) -> Blocks:
    """Up to 1,000 of the addresses that it blocks."""
    return Blocks(blocks=ask("blocks", name=name))


@route("POST", "/chains/<name>/blocks", "operator")
def block(name: str, json: Block) -> BlockChange:
    """Drop everything from and to an address, for a time."""
    return BlockChange.model_validate(ask("block", name=name, **json.model_dump()))


@route("DELETE", "/chains/<name>/blocks", "operator")
def unblock(name: str, query: WhichAddress) -> BlockChange:
    """End an address's block."""
    return BlockChange.model_validate(ask("unblock", name=name, address=query.address))


@route("POST", "/chains/<name>/try", "operator", job=True)
def try_chain(name: str, form: ChainTrial) -> Job[Comparison]:
    """Replay a capture through a draft or the newest version, beside the applied one."""
    text = form.yaml and form.yaml.replace("\r\n", "\n")  # as a browser sends a form's lines
    return hand_over("try_chain", name=name, fix_checksums=form.fix_checksums, yaml=text)


@route("POST", "/chains/<name>/apply", "operator", job=True)
def apply_chain(name: str, json: Applying) -> Job[ChainChange]:
    """Apply the newest version. If that fails, the chain stays as it was."""
    return start_job("apply_chain", name=name, **json.model_dump())


@route("POST", "/chains/<name>/rollback", "operator", job=True)
def roll_back_chain(name: str, json: ChainRollback) -> Job[ChainChange]:
    """Save an earlier version as the newest, and apply it."""
    return start_job("roll_back_chain", name=name, **json.model_dump())


@route("POST", "/chains/<name>/reload", "operator", job=True)
def reload_chain(name: str) -> Job[ChainChange]:
    """Give a chain that is up the newest rules of its sets."""
    return start_job("reload_chain", name=name)


@route("POST", "/chains/<name>/stop", "operator", job=True)
def stop_chain(name: str) -> Job[Stopped]:
    """Take a chain down. No traffic passes between its ports."""
    return start_job("stop_chain", name=name)
