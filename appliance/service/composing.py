"""A chain that comes from the web UI: checked, and shown in its other forms."""

import json
import tempfile
from pathlib import Path

from appliance.chain import chainfile, plan
from appliance.chain.chainfile import ChainError, ChainFile
from appliance.core import yaml_edits, yaml_files
from appliance.core.errors import BadInputError, Location, TandemError
from appliance.functions import inspection
from appliance.functions.engines import ENGINES
from appliance.functions.fronts import click_config
from appliance.rules.sources import RuleSet
from appliance.service import web_policy
from appliance.service.results import Problem, Validation
from tandem_ovs import steering


def as_yaml(document: object) -> str:
    try:
        return yaml_edits.dump(document)
    except RecursionError:
        raise BadInputError(f"a chain may be nested {yaml_files.DEPTH_MAX} deep") from None


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _parse(text: str) -> ChainFile:
    return chainfile.load(chainfile.UNNAMED, _bytes(text))


def _meaning(text: str) -> object:
    """The chain, or else its faults."""
    try:
        return _parse(text).chain.model_dump(mode="json")
    except ChainError as error:
        return sorted(error.problems, key=str)
    except BadInputError as error:
        return str(error)


def edited(text: str, document: object, before: object = None) -> str:
    """The document, with the comments, order and quoting of the text from which it was edited.
    `before` is that text as a document, which is needed only if it has faults."""
    plain = as_yaml(document)
    if before is None:
        before = _parse(text).chain.model_dump(mode="json", exclude_unset=True)
    if before == document:
        return text
    text = chainfile.read(chainfile.UNNAMED, _bytes(text))
    chainfile.FORMAT.document(chainfile.UNNAMED, text)  # for its limits
    wanted = _meaning(plain)
    for expands_aliases in (False, True):
        found = yaml_edits.rewritten(text, before, document, expands_aliases)
        if _meaning(found) == wanted:
            return found
    comments = [line.strip() for line in text.splitlines() if line.lstrip().startswith("#")]
    return "\n".join([*comments, plain])


def load(text: str, name: str | None = None) -> ChainFile:
    file = _parse(text)
    if name not in (None, file.chain.name):
        raise file.error(("name",), f"this chain is {name}. Save a copy to give it another name")
    web_policy.check(file)
    return file


def _placed(lines: yaml_files.Lines, found: list[tuple[Location, str]]) -> list[Problem]:
    def line(at: Location) -> int | None:
        return next((lines[at[:n]] for n in range(len(at), 0, -1) if at[:n] in lines), None)

    return [Problem(location=[*at], message=what, line=line(at)) for at, what in found]


def validate(text: str) -> Validation:
    found = Validation(yaml=text, document=None, problems=[])
    try:
        file = _parse(text)
        found.document = file.chain.model_dump(mode="json", exclude_unset=True)
        web_policy.check(file)
        inspection.check_options(file, ask_engines=False)
        found.warnings = _placed(file.lines, file.located_warnings())
    except ChainError as error:
        found.problems = _placed(error.lines, error.problems)
    except yaml_files.TextError as error:
        where = f"line {error.line}: " if error.line else ""
        found.problems = [Problem(location=[], message=where + error.problem, line=error.line)]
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
