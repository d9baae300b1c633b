"""Snort with a worker's configuration, to be run by itself."""

from ipaddress import ip_network
from pathlib import Path

from appliance.bench.measure import UnavailableError, optional
from appliance.engines.snort import Snort, config, install
from appliance.model import Inspect
from appliance.rules.sources import RuleSet

STOCK_DAQS = "/usr/lib/x86_64-linux-gnu/daq"

_HOME_NET = [ip_network("10.0.0.0/8"), ip_network("2001:db8:1::/48")]


def find(hooked: bool) -> install.Install:
    with optional():
        found = install.find()
    if hooked and not found.hooked:
        raise UnavailableError(f"{found.program} was built without Tandem's hooks")
    return found


def command(folder: Path, rules: RuleSet, mode: str, stock: bool) -> list[str]:
    """Without Tandem's module, and with ac-split, it is stock Snort."""
    method = "ac-split" if stock else "hyperscan"
    step = Inspect.model_validate({"rules": [], "mode": mode, "options": {config.METHOD: method}})
    snort = Snort(step, _HOME_NET, rules, folder)
    snort.write_config(folder / method)
    environment = {} if stock else snort.environment()
    return ["env", *map("=".join, environment.items()), *snort.command(folder / method, folder)]
