"""Turns tuning files into lines of a recipe."""

from collections.abc import Sequence
from typing import TypeVar

from appliance.rules import remarks, thresholds
from appliance.rules.recipe import Action, Choice, Edit, Recipe, Tool
from appliance.rules.tuning_files import kinds, loose, pulledpork, suricata_update, threshold_conf
from appliance.rules.tuning_files.kinds import Kind
from appliance.rules.tuning_files.lines import TuningFile

_Line = TypeVar("_Line", bound=Choice | Edit)

_ACTIONS: dict[str, Action] = {"disable": "off", "enable": "on", "drop": "drop"}
"""In suricata-update's order."""


def _in_order(recipe: Recipe) -> Recipe:
    """suricata-update's files, then PulledPork's, each in its order; then the user's own lines."""
    theirs = [(False, each) for each in _ACTIONS.values()]
    theirs += [(True, _ACTIONS[each]) for each in recipe.state_order]

    def rank(line: Choice) -> int:
        # The first release stored no tool, and only PulledPork's lines are among all rules.
        key = (line.among == "all", line.action)
        return theirs.index(key) if line.origin and key in theirs else len(theirs)

    return recipe.but(policy=sorted(recipe.policy, key=rank))


def _replaced(old: Sequence[_Line], new: list[_Line], origin: str) -> list[_Line]:
    """A file that is imported again keeps its place."""
    place = next((n for n, each in enumerate(old) if each.origin == origin), len(old))
    return [*old[:place], *new, *(each for each in old[place:] if each.origin != origin)]


def _with_file(recipe: Recipe, file: TuningFile, kind: Kind, tool: Tool | None) -> Recipe:
    stored: list[Choice | Edit] = [*recipe.policy, *recipe.edits]
    earlier = next((each.tool for each in stored if each.origin == file.name), None)
    tool = tool or kinds.tool_of(file, kind, earlier)
    is_pork = tool is Tool.PULLEDPORK
    marks = {"origin": file.name, "tool": tool}
    choices, edits = [], []
    if kind == "modify":
        found = file.read(pulledpork.edits if is_pork else suricata_update.edits)
        edits = [each.model_copy(update=marks) for each in found]
    else:
        selectors = file.read(pulledpork.selectors if is_pork else suricata_update.selectors)
        fields = marks | {"action": _ACTIONS[kind], "among": "all" if is_pork else "on"}
        choices = [Choice.model_validate(dict(each) | fields) for each in loose.joined(selectors)]
    if not choices and not edits:
        remarks.tell(f"{file.name} has only comments, so it changes no rule")
    return recipe.but(
        policy=_replaced(recipe.policy, choices, file.name),
        edits=_replaced(recipe.edits, edits, file.name),
    )


def imported(
    recipe: Recipe, files: dict[str, bytes], kind: Kind | None = None, tool: Tool | None = None
) -> Recipe:
    """A file replaces the lines that were imported under its name. Filters are added."""
    for name, data in files.items():
        file = TuningFile.decoded(name, data)
        if (its_kind := kind or kinds.kind_of(file)) == "threshold":
            recipe = thresholds.with_filters(recipe, threshold_conf.read(file))
        else:
            recipe = _with_file(recipe, file, its_kind, tool)
    return _in_order(recipe)
