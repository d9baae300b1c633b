"""A chain that comes from the web UI: checked, and shown in its other forms."""

import json
import tempfile
from pathlib import Path
from typing import Any

import yaml

from appliance.chain import chainfile, plan
from appliance.chain.chainfile import ChainError, ChainFile
from appliance.core import yaml_files
from appliance.core.errors import BadInputError, TandemError
from appliance.functions import inspection
from appliance.functions.engines import ENGINES
from appliance.functions.fronts import click_config
from appliance.rules.sources import RuleSet
from appliance.service import web_policy
from appliance.service.results import Problem, Validation
from tandem_ovs import steering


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
        raise BadInputError(f"a chain may be nested {yaml_files.DEPTH_MAX} deep") from None


def _parse(text: str) -> ChainFile:
    return chainfile.load(chainfile.UNNAMED, text.encode(errors="replace"))


def load(text: str, name: str | None = None) -> ChainFile:
    file = _parse(text)
    if name not in (None, file.chain.name):
        raise file.error(("name",), f"this chain is {name}. Save a copy to give it another name")
    web_policy.check(file)
    return file


def validate(text: str) -> Validation:
    found = Validation(yaml=text, document=None, problems=[])
    try:
        file = _parse(text)
        found.document = file.chain.model_dump(mode="json", exclude_unset=True)
        web_policy.check(file)
        inspection.check_options(file, ask_engines=False)
        found.warnings = [
            Problem(location=[*at], message=what) for at, what in file.located_warnings()
        ]
    except ChainError as error:
        found.problems = [Problem(location=[*at], message=what) for at, what in error.problems]
    except yaml_files.TextError as error:
        where = f"line {error.line}: " if error.line else ""
        found.problems = [Problem(location=[], message=where + error.problem)]
    except BadInputError as error:
        found.problems = [Problem(location=[], message=str(error))]
    return found


def in_one_layout(text: str) -> list[str]:
    """Its lines, so that two texts differ only where their chains do."""
    if not text:
        return []
    return as_yaml(_parse(text).chain.model_dump(mode="json", exclude_unset=True)).splitlines()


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
