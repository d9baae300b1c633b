"""Chooses the chain in which a rule set or a list is tried on a capture."""

import json
from pathlib import Path
from typing import NamedTuple

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.core.errors import BadInputError
from appliance.lists import store as list_store
from appliance.lists.kinds import Kind
from appliance.rules import store
from appliance.service import deployments, usage
from appliance.sets import versions
from appliance.supported import EngineName


class Trial(NamedTuple):
    deployment: Deployment
    step: int
    """The index of the first that uses the set."""
    is_plain: bool
    """It only stands in for a chain, with every setting at its default."""


def _plain_step(name: str, engine: str | None) -> dict[str, object]:
    if not versions.is_list(name):
        engine = engine or store.version(name).recipe.engine
        return {"inspect": {"rules": [name]} | ({"engine": engine} if engine else {})}
    if list_store.load(name).kind is Kind.PORTS:
        raise BadInputError(
            f"no chain that is up uses {name}. Name a chain file that does, with --chain"
        )
    return {"inspect": {"lists": [name]}}


def _plain(name: str, engine: str | None) -> Deployment:
    text = json.dumps({"name": "preview", "steps": [_plain_step(name, engine)]})
    return deployments.resolve(chainfile.parse(chainfile.UNNAMED, text))


def find(name: str, path: Path | None, engine: EngineName | None = None) -> Trial:
    """That file's chain, or else a live one, or else a plain one. It must give the set to this
    engine, if one is named."""
    given = [deployments.resolve(chainfile.load(path))] if path else usage.live_users(name)
    for each in given:
        engines = {index: step.engine for index, step in each.chain.inspect_steps()}
        for index in usage.steps_using(each.chain, name):
            if name in each.sets and engine in (None, engines.get(index)):
                return Trial(each, index, is_plain=False)
    if path:
        where = f" with {engine}" if engine else ""
        raise BadInputError(f"{path} does not use {name}{where}. Add that to one of its steps")
    if name not in (plain := _plain(name, engine)).sets:
        raise BadInputError(f"a file or folder here hides the set {name}. Go to another folder")
    return Trial(plain, 0, is_plain=True)
