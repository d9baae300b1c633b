"""The controller's operations on chains."""

import tempfile
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from appliance.chain import fields
from appliance.core.errors import ConflictError, NotFoundError
from appliance.daemon.rpc.registry import job, progress, quick, stage, uploaded
from appliance.rules import sets, store
from appliance.runtime import blocking, loaded_rules, saved_flows
from appliance.service import chain_store, comparison, composing
from appliance.service import chains as live_chains
from appliance.service.change import reloading
from appliance.service.composing import Result

Name = Annotated[str, Field(pattern=f"^{fields.NAME.pattern}$")]


@quick
def chains() -> list[Result]:
    return composing.listing()


@quick
def chain(name: Name) -> Result:
    found = composing.summary(name)
    return found | {"document": composing.validate(found["yaml"])["document"]}


@quick
def chain_history(name: Name) -> list[Result]:
    composing.summary(name)
    return chain_store.history(name)


def _text(yaml: str | None, document: dict[str, Any] | None) -> str:
    return composing.as_yaml(document) if yaml is None else yaml


@quick
def validate_chain(yaml: str | None, document: dict[str, Any] | None) -> Result:
    return composing.validate(_text(yaml, document))


@quick
def generated(yaml: str | None, document: dict[str, Any] | None) -> dict[str, str]:
    return composing.generated(_text(yaml, document))


@quick
def save_chain(
    name: Name, yaml: str | None, document: dict[str, Any] | None, based_on: int, note: str
) -> Result:
    composing.load(text := _text(yaml, document), name)
    chain_store.save(name, text, based_on, sets.author.get(), note)
    return chain(name)


@quick
def chain_difference(name: Name, version: int | None) -> Result:
    found = chain_store.version(name, version)
    return composing.difference(name, found["yaml"]) | {"version": found["version"]}


@quick
def delete_chain(name: Name) -> None:
    if composing.live(name):
        raise ConflictError(f"{name} is up. Stop it first")
    chain_store.delete(name)
    saved_flows.forget(name)


@quick
def flows(name: Name, limit: Annotated[int, Field(ge=1, le=1000)]) -> list[Result]:
    return list(islice(live_chains.flows(name), limit))


@quick
def blocks(name: Name) -> list[Result]:
    return list(islice(blocking.blocks(name), 1000))


@quick
def block(name: Name, address: str, seconds: int) -> Result:
    return blocking.block(name, address, seconds)


@quick
def unblock(name: Name, address: str) -> Result:
    return blocking.unblock(name, address)


@job
def apply_chain(name: Name, version: int) -> Result:
    """Only the newest, so that nobody applies what they have not seen."""
    if (newest := chain_store.version(name))["version"] != version:
        raise ConflictError(f"{newest['author']} has saved version {newest['version']} meanwhile")
    stage("Checking and compiling the rules, and changing the chain")
    return composing.apply(name, version)


@job
def roll_back_chain(name: Name, version: int, based_on: int) -> Result:
    text, note = chain_store.version(name, version)["yaml"], f"rolled back to version {version}"
    return apply_chain(name, chain_store.save(name, text, based_on, sets.author.get(), note))


@job
def reload_chain(name: Name) -> Result:
    if not (instance := composing.live(name)) or not instance.record.source:
        raise NotFoundError(f"{name} is not up")
    stage("Checking and compiling the rules")
    return reloading.reload(instance.record.source)


@job
def stop_chain(name: Name) -> Result:
    stage("Stopping the chain")
    return composing.stop(name)


@job
def try_chain(name: Name, fix_checksums: bool) -> Result:
    """The newest version, beside the one that runs."""
    text, instance = chain_store.version(name)["yaml"], composing.live(name)
    composing.load(text, name)
    before = None
    if instance and (source := instance.record.source):
        with store.as_of(loaded_rules.sets_of(instance)):
            before = comparison.outcome(source, uploaded(), fix_checksums, progress.get())
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        (path := Path(scratch, f"{name}.yaml")).write_text(text)
        after = comparison.outcome(path, uploaded(), fix_checksums, progress.get())
    return comparison.compare(before, after)
