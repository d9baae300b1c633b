"""Tells what a tuning file does, and which tool it was written for."""

import re
from typing import Literal, cast, get_args

from appliance.core.errors import BadInputError
from appliance.rules import remarks
from appliance.rules.recipe import Tool
from appliance.rules.tuning_files import pulledpork, suricata_update, threshold_conf
from appliance.rules.tuning_files.lines import TuningFile

Kind = Literal["enable", "disable", "drop", "modify", "threshold"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_ANY = "|".join(KINDS)
_WORD = re.compile(rf"(?<![a-z])({_ANY})(?:[-_]?sids?|s|rules|list|conf)?(?![a-z])")
_INFLECTED = re.compile(r"(?<![a-z])(enable|disable|drop|modif)(?:d|ped|ied)(?:sids?)?(?![a-z])")
_PULLEDPORK_NAME = re.compile(rf"(?<![a-z])(?:{_ANY})sid(?![a-z])")
_SAMPLE_HEADING = re.compile(rf"#\s*(?:suricata-update - ({_ANY})\.|example ({_ANY})sid\.conf)")


def _words(name: str) -> str:
    """In lower case, with the words of myDropList apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])(?!S[Ii][Dd])", "-", name).lower()


def kind_of(file: TuningFile) -> Kind:
    lines = [line for _, line in file.lines()]
    if any(map(threshold_conf.is_sign, lines)):
        return "threshold"
    name = _words(file.name)
    named = set(_WORD.findall(name))
    named = named or {each.replace("modif", "modify") for each in _INFLECTED.findall(name)}
    if not named and (heading := _SAMPLE_HEADING.match(file.content)):
        named = {heading[1] or heading[2]}
    if len(named) != 1:
        problem = (
            f"says both {' and '.join(sorted(named))}"
            if named
            else "does not say what kind of file it is"
        )
        raise BadInputError(
            f"{file.name}: its name {problem}. Give its kind, as with --kind: {', '.join(KINDS)}"
        )
    return cast(Kind, named.pop())


def _by_content(file: TuningFile, kind: Kind) -> Tool | None:
    if heading := _SAMPLE_HEADING.match(file.content):
        return Tool.SURICATA_UPDATE if heading[1] else Tool.PULLEDPORK
    readers = {Tool.SURICATA_UPDATE: suricata_update, Tool.PULLEDPORK: pulledpork}
    signs = {
        tool: sum(
            (reader.is_edit_sign if kind == "modify" else reader.is_sign)(line)
            for _, line in file.lines()
        )
        for tool, reader in readers.items()
    }
    return max(signs, key=signs.__getitem__) if len(set(signs.values())) > 1 else None


def tool_of(file: TuningFile, kind: Kind, earlier: Tool | None) -> Tool:
    """`earlier` is what a file of this name was last read as."""
    name = _words(file.name)
    if _PULLEDPORK_NAME.search(name):
        return Tool.PULLEDPORK
    if name == f"{kind}.conf":
        return earlier or Tool.SURICATA_UPDATE
    if earlier:
        return earlier
    tool = _by_content(file, kind) or Tool.SURICATA_UPDATE
    [other] = set(Tool) - {tool}
    remarks.tell(
        f"{file.name} is read as {tool.label}'s {kind} file. If it is {other.label}'s, import it "
        f"again with --tool {other}"
    )
    return tool
