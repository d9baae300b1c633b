"""Live chains, and those that are composed here."""

from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, Field, model_validator

from appliance.chain.model import Chain
from webui.api.routing import Body, Number, Upload, ask, hand_over, route

TEMPLATES = Path(__file__).parents[1] / "chain-templates.yaml"


class Draft(Body):
    """A chain, as the text of its file or as the same in JSON."""

    yaml: str | None = None
    document: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if (self.yaml is None) == (self.document is None):
            raise ValueError("give either `yaml` or `document`")
        return self


class Saving(Draft):
    based_on: Number = Field(description="The version that you edited, or 0 for a new chain.")
    note: str = Field(default="", max_length=200)


class Applying(Body):
    version: Number = Field(description="The newest, which you have reviewed.")


class ChainRollback(Body):
    version: Number
    based_on: Number = Field(description="The newest version that you know of.")


class WhichVersion(BaseModel):
    version: Number | None = None


class Span(BaseModel):
    seconds: int = Field(default=900, ge=10, le=86400)


class FlowLimit(BaseModel):
    limit: int = Field(default=100, ge=1, le=1000)


class WhichAddress(Body):
    address: str = Field(max_length=64)


class Block(WhichAddress):
    seconds: Number = 3600


class Trial(Upload):
    fix_checksums: bool = False


@route("GET", "/status", "viewer")
def status() -> Any:
    """Each live chain's health, counters and rates."""
    return {"chains": ask("status")}


@route("GET", "/jobs/<name>", "viewer")
def job(name: str) -> Any:
    """A slow operation's progress, and then its result or error."""
    return ask("find_job", name=name)


@route("GET", "/composer", "viewer")
def composer() -> Any:
    """The chain file's JSON Schema, templates, and the interfaces and rule sets to choose from."""
    return {
        "schema": Chain.model_json_schema(),
        "templates": yaml.safe_load(TEMPLATES.read_text()),
        "interfaces": ask("interfaces"),
        "rule_sets": [each["name"] for each in ask("rule_sets")],
    }


@route("POST", "/composer/validate", "viewer", audited=False)
def validate(json: Draft) -> Any:
    """A draft in both forms, and each fault with its place. Changes nothing."""
    return ask("validate_chain", **json.model_dump())


@route("POST", "/composer/generated", "viewer", audited=False)
def generated(json: Draft) -> Any:
    """The switch, front end, Click and engine configurations of a draft."""
    return ask("generated", **json.model_dump())


@route("GET", "/chains", "viewer")
def list_chains() -> Any:
    """Saved and live chains, with their unapplied changes."""
    return {"chains": ask("chains")}


@route("GET", "/chains/<name>", "viewer")
def get_chain(name: str) -> Any:
    """A chain's newest version."""
    return ask("chain", name=name)


@route("PUT", "/chains/<name>", "operator")
def save_chain(name: str, json: Saving) -> Any:
    """Save a version. 409 if someone else has saved one since `based_on`."""
    return ask("save_chain", name=name, **json.model_dump())


@route("DELETE", "/chains/<name>", "operator")
def delete_chain(name: str) -> Any:
    """Delete a chain that is not up, with its history."""
    return ask("delete_chain", name=name) or {}


@route("GET", "/chains/<name>/history", "viewer")
def chain_history(name: str) -> Any:
    """Its versions, newest first."""
    return {"versions": ask("chain_history", name=name)}


@route("GET", "/chains/<name>/difference", "viewer")
def chain_difference(name: str, query: WhichVersion) -> Any:
    """From what runs to a version, and whether that would start or restart the chain."""
    return ask("chain_difference", name=name, version=query.version)


@route("GET", "/chains/<name>/series", "viewer")
def series(name: str, query: Span) -> Any:
    """Its rates over time."""
    return {"points": ask("series", chain=name, seconds=query.seconds)}


@route("GET", "/chains/<name>/flows", "viewer")
def flows(name: str, query: FlowLimit) -> Any:
    """Some of its flows."""
    return {"flows": ask("flows", name=name, limit=query.limit)}


@route("GET", "/chains/<name>/blocks", "viewer")
def blocks(name: str) -> Any:
    """Up to 1,000 of the addresses that it blocks."""
    return {"blocks": ask("blocks", name=name)}


@route("POST", "/chains/<name>/blocks", "operator")
def block(name: str, json: Block) -> Any:
    """Drop everything from and to an address, for a time."""
    return ask("block", name=name, **json.model_dump())


@route("DELETE", "/chains/<name>/blocks", "operator")
def unblock(name: str, query: WhichAddress) -> Any:
    """End an address's block."""
    return ask("unblock", name=name, address=query.address)


@route("POST", "/chains/<name>/try", "operator", job=True)
def try_chain(name: str, form: Trial) -> Any:
    """Replay a capture through the newest version, beside the one that runs."""
    return hand_over("try_chain", name=name, fix_checksums=form.fix_checksums)


@route("POST", "/chains/<name>/apply", "operator", job=True)
def apply_chain(name: str, json: Applying) -> Any:
    """Run the newest version. If that fails, the chain runs as it did."""
    return ask("apply_chain", name=name, version=json.version)


@route("POST", "/chains/<name>/rollback", "operator", job=True)
def roll_back_chain(name: str, json: ChainRollback) -> Any:
    """Save an earlier version as the newest, and apply it."""
    return ask("roll_back_chain", name=name, **json.model_dump())


@route("POST", "/chains/<name>/reload", "operator", job=True)
def reload_chain(name: str) -> Any:
    """Give a live chain the newest rules of its sets."""
    return ask("reload_chain", name=name)


@route("POST", "/chains/<name>/stop", "operator", job=True)
def stop_chain(name: str) -> Any:
    """Take a chain down. No traffic passes between its ports."""
    return ask("stop_chain", name=name)
