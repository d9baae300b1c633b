"""Chooses the chain in which a rule set is tried on a capture."""

import json
from pathlib import Path
from typing import NamedTuple

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.core.errors import BadInputError
from appliance.rules import store
from appliance.service import chains, deployments
from appliance.supported import EngineName


class Trial(NamedTuple):
    deployment: Deployment
    step: int
    """The index of the first that uses the set."""
    is_plain: bool
    """It only stands in for a chain, with every setting at its default."""


def live_users(name: str) -> list[Deployment]:
    live = (deployments.of(each) for each in chains.running() if each.record.ready)
    return [each for each in live if name in each.sets]


def _plain(name: str, engine: str | None) -> Deployment:
    engine = engine or store.version(name).recipe.engine
    step = {"rules": [name]} | ({"engine": engine} if engine else {})
    text = json.dumps({"name": "preview", "steps": [{"inspect": step}]})
    return deployments.resolve(chainfile.parse(chainfile.UNNAMED, text))


def find(name: str, path: Path | None, engine: EngineName | None = None) -> Trial:
    """That file's chain, or else a live one, or else a plain one. It must give the set to this
    engine, if one is named."""
    given = [deployments.resolve(chainfile.load(path))] if path else live_users(name)
    for each in given:
        for index, step in each.chain.inspect_steps():
            if name in each.sets and name in step.rules and engine in (None, step.engine):
                return Trial(each, index, is_plain=False)
    if path:
        where = f" with {engine}" if engine else ""
        raise BadInputError(f"{path} does not use {name}{where}. Add that to its rules")
    if name not in (plain := _plain(name, engine)).sets:
        raise BadInputError(f"a file or folder here hides the set {name}. Go to another folder")
    return Trial(plain, 0, is_plain=True)
