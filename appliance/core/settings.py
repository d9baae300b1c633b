"""The host's own settings, which only its administrator can change."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import yaml

from appliance.core import text
from appliance.core.errors import BadInputError
from appliance.supported import SUPPLIED

UNSAFE_RULES, UNSAFE_CHAINS = _SWITCHES = ("allow_unsafe_rules", "allow_unsafe_chains")
SIZE_MAX = 1 << 20

_deployed: ContextVar[Mapping[str, Path] | None] = ContextVar("deployed", default=None)


def path() -> Path:
    return Path(os.environ.get("TANDEM_SETTINGS", "/etc/tandem/settings.yaml"))


def _read() -> dict[str, str]:
    try:
        found = yaml.load(text.read(path(), SIZE_MAX), yaml.BaseLoader) or {}
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError, yaml.YAMLError):
        found = None
    if not isinstance(found, dict) or not all(
        str(value).lower() in ("true", "false")
        if key in _SWITCHES
        else key in SUPPLIED and isinstance(value, str)
        for key, value in found.items()
    ):
        lines = " or ".join(f"`{name}: FOLDER`" for name in SUPPLIED)
        raise BadInputError(
            f"{path()}: write each line as {lines}, or set {' or '.join(_SWITCHES)} to true"
        )
    return found


def allows(switch: str) -> bool:
    return _read().get(switch, "").lower() == "true"


def install_prefix(name: str) -> Path | None:
    """Of a supplied program, as the environment names it, or else the settings file."""
    if name in (deployed := _deployed.get() or {}):
        return deployed[name]
    if named := os.environ.get(f"TANDEM_{name.upper()}"):
        return Path(named).absolute()
    named = _read().get(name)
    return path().absolute().parent / named if named else None


def install_prefixes() -> dict[str, Path]:
    return {name: prefix for name in SUPPLIED if (prefix := install_prefix(name))}


@contextmanager
def with_prefixes(prefixes: Mapping[str, Path]) -> Iterator[None]:
    """Meanwhile a deployment's own take the place of those that the operator now names."""
    token = _deployed.set(prefixes)
    try:
        yield
    finally:
        _deployed.reset(token)
