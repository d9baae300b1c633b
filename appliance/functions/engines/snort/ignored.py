"""Finds the options that Snort starts with, but does not obey."""

import re
from collections.abc import Callable

from appliance.functions.engines.snort import config, validation

_IGNORES = re.compile(
    r"no longer supported|void of functionality|layer2resets is deprecated|not inline|Ludicrous"
    r"|Ignoring this configuration"
)
_UNKNOWN = re.compile(r"Unknown (config directive|preprocessor)|invalid option to the 'config det")

Trial = Callable[[dict[str, str]], str]
"""Has Snort read these options and no rules, and returns what it says."""


def remarks(log: str) -> list[str]:
    """What Snort says that it ignores."""
    lines = (line.removeprefix("WARNING:") for line in log.splitlines() if _IGNORES.search(line))
    return list(dict.fromkeys(validation.without_place(line).rstrip(".") for line in lines))


def _removes_nothing(name: str, trial: Trial) -> bool:
    """A line that is left out never reaches Snort, so it is asked whether it knows the name."""
    if name in config.defaults() or name.startswith("vars."):
        return False
    return name.count(".") > 1 or bool(_UNKNOWN.search(trial({name: "true"})))


def faults(options: dict[str, str], trial: Trial) -> dict[str, str]:
    """Why an option has no effect, by its name."""
    found = {
        name: "Snort has no such setting to remove. Correct the name"
        for name, value in options.items()
        if value == "false" and _removes_nothing(name, trial)
    }
    if remarks(trial(options)):
        variables = {name: value for name, value in options.items() if name.startswith("vars.")}
        for name in options.keys() - variables.keys():
            if said := remarks(trial(variables | {name: options[name]})):
                found[name] = f"Snort ignores this, or a part of it: {said[0]}"
    return found
