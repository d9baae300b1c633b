"""A chain that comes from the web UI: checked, shown, saved and applied."""

import difflib
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from appliance.chain import chainfile, plan
from appliance.chain.chainfile import ChainError, ChainFile
from appliance.core.errors import BadInputError, ConflictError, NotFoundError, TandemError
from appliance.functions import inspection
from appliance.functions.engines import ENGINES
from appliance.functions.fronts import click_config
from appliance.host import processes
from appliance.rules.sources import RuleSet
from appliance.runtime.instance import Instance
from appliance.service import chain_store, chains, health, web_policy
from appliance.service.change import applying, editing
from tandem_ovs import steering

Result = dict[str, Any]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(document: object) -> str:
    try:
        return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)
    except RecursionError:
        raise BadInputError(f"a chain may be nested {chainfile.DEPTH_MAX} deep") from None


def _parse(text: str) -> ChainFile:
    return chainfile.load(Path("chain"), text.encode(errors="replace"))


def load(text: str, name: str | None = None) -> ChainFile:
    file = _parse(text)
    if name not in (None, file.chain.name):
        raise file.error(("name",), f"this chain is {name}. Save a copy to give it another name")
    web_policy.check(file)
    return file


def validate(text: str) -> Result:
    """Has `document` whenever the text fits the model."""
    found: Result = {"yaml": text, "document": None, "problems": []}
    try:
        file = _parse(text)
        found["document"] = file.chain.model_dump(mode="json", exclude_unset=True)
        web_policy.check(file)
        inspection.check_options(file, ask_engines=False)
    except ChainError as error:
        found["problems"] = [{"location": where, "message": what} for where, what in error.problems]
    except BadInputError as error:
        found["problems"] = [{"location": [], "message": str(error).replace("chain:", "line ", 1)}]
    return found


def live(name: str) -> Instance | None:
    return next((each for each in chains.running() if each.record.name == name), None)


def _is_ours(instance: Instance) -> bool:
    return instance.record.source == chain_store.file(instance.record.name)


def running_text(name: str) -> str:
    if (instance := live(name)) and instance.record.source:
        with suppress(OSError, ValueError):
            return instance.record.source.read_text()
    return ""


def summary(name: str) -> Result:
    instance, versions = live(name), chain_store.history(name)
    if not instance and not versions:
        raise NotFoundError(f"there is no chain {name}")
    newest = versions[0] if versions else {"version": 0, "yaml": running_text(name)}
    applied = chain_store.applied(name)
    pending = health.unapplied(instance) if instance and instance.record.ready else []
    if versions and instance and newest["yaml"] != running_text(name):
        pending.insert(0, f"version {newest['version']} of the chain")
    return {
        "name": name,
        "version": newest["version"],
        "yaml": newest["yaml"],
        "applied": applied["version"] if applied else None,
        "live": instance is not None,
        "file": str(instance.record.source) if instance and not _is_ours(instance) else None,
        "unapplied": pending,
    }


def listing() -> list[Result]:
    found = []
    for name in sorted({*chain_store.names(), *(each.record.name for each in chains.running())}):
        with suppress(NotFoundError):
            found.append({key: value for key, value in summary(name).items() if key != "yaml"})
    return found


def _in_one_layout(text: str) -> list[str]:
    with suppress(BadInputError):
        text = as_yaml(_parse(text).chain.model_dump(mode="json", exclude_unset=True))
    return text.splitlines()


def difference(name: str, text: str) -> Result:
    """From what runs."""
    file, instance = load(text, name), live(name)
    lines = difflib.unified_diff(_in_one_layout(running_text(name)), _in_one_layout(text), n=6)
    effect = "restart" if instance and editing.needs_restart(instance, file) else "live"
    return {"lines": list(lines)[2:], "effect": effect if instance else "start"}


def generated(text: str) -> dict[str, str]:
    """Each configuration by its title. The rules themselves are left out."""
    file = load(text)
    planned = plan.live(file.chain)
    found = {
        "Switch rules": "\n".join(steering.rules(planned.links)),
        "Front end": json.dumps(planned.functions[0].config, indent=2),
        "Click": click_config.render(file),
    }
    for index, step in file.chain.inspect_steps():
        title = f"Step {index + 1}, {step.engine}"
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            try:
                engine = ENGINES[step.engine](step, file.chain.home_net, RuleSet(), Path(scratch))
                found[title] = engine.config_text(Path(scratch) / "engine").replace(scratch, "")
            except (TandemError, ValueError) as error:
                found[title] = str(error)
    return found


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)


def _refuse_if_kept_elsewhere(instance: Instance | None) -> None:
    if instance and instance.record.source and instance.record.source.is_relative_to("/etc"):
        raise ConflictError(
            f"{instance.record.name} runs from {instance.record.source}. Change or remove that file"
        )


def apply(name: str, number: int) -> Result:
    """If it fails, the chain runs as it did before."""
    text, path = chain_store.version(name, number)["yaml"], chain_store.file(name)
    file, instance = load(text, name), live(name)
    _refuse_if_kept_elsewhere(instance)
    before = path.read_text() if path.exists() else None
    _write(path, text)
    try:
        # Never a restart that the review did not announce.
        result = applying.apply(
            path, instance, not instance or editing.needs_restart(instance, file)
        )
    except BaseException:
        with processes.uninterrupted():
            path.unlink() if before is None else _write(path, before)
        raise
    chain_store.mark_applied(name, number)
    return result


def stop(name: str) -> Result:
    summary(name)
    _refuse_if_kept_elsewhere(live(name))
    result = chains.down(name)
    chain_store.file(name).unlink(missing_ok=True)
    return result
