"""Snort with a worker's configuration, to be run by itself."""

from pathlib import Path

from appliance.bench.measure import UnavailableError, optional
from appliance.bench.workloads import HOME_NET
from appliance.chain.steps.inspect import Inspect
from appliance.functions.engines.snort import Snort, config, install
from appliance.rules.sources import RuleSet

STOCK_DAQS = "/usr/lib/x86_64-linux-gnu/daq"


def find(hooked: bool) -> install.Install:
    with optional():
        found = install.find()
    if hooked and not found.hooked:
        raise UnavailableError(f"{found.program} was built without Tandem's hooks")
    return found


def command(
    folder: Path, rules: RuleSet, mode: str, stock: bool, options: dict[str, str] | None = None
) -> list[str]:
    """Without Tandem's module, and with ac-split, it is stock Snort."""
    method = "ac-split" if stock else "hyperscan"
    options = (options or {}) | {config.METHOD: method}
    step = Inspect.model_validate({"rules": [], "mode": mode, "options": options})
    snort = Snort(step, HOME_NET, rules, folder)
    snort.write_config(folder / method)
    environment = {} if stock else snort.environment()
    return ["env", *map("=".join, environment.items()), *snort.command(folder / method, folder)]
