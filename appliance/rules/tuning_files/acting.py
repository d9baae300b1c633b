"""What a line of suricata-update or PulledPork does to a rule that it selects."""

from dataclasses import replace

import regex

from appliance.rules.recipe import Action, Edit, Tool
from appliance.rules.syntax import Rule
from appliance.rules.tuning_files import matching


def acted(rule: Rule, action: Action, tool: Tool) -> Rule:
    if action in ("on", "off"):
        return replace(rule, enabled=action == "on")
    if tool is Tool.PULLEDPORK:
        return replace(rule.with_action(action), enabled=True) if rule.action == "alert" else rule
    return rule if rule.is_silent else rule.with_action(action)


def rewritten(rule: Rule, edit: Edit, timeout: float) -> str | None:
    """Its new line, which starts with `#` if it is off. None if the edit leaves it as it is."""
    is_pork = edit.tool is Tool.PULLEDPORK
    for line in matching.lines(rule)[: None if is_pork else 1]:
        new = regex.sub(edit.find, edit.replace, line, count=int(is_pork), timeout=timeout)
        if new != line:
            return new
    return None


def reaches(edit: Edit, identity: str) -> bool:
    """PulledPork edits only the rules of GID 1. A line that names another GID means it."""
    return edit.tool is not Tool.PULLEDPORK or bool(edit.sid) or identity.startswith("1:")
