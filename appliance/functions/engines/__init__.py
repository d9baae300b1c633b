"""The IDS engines. Only an engine's adapter, the package of its name here, knows how it works."""

from importlib import import_module

from appliance import supported
from appliance.functions.engines.interface import Engine, LenientEngine

__all__ = ["ENGINES", "UPDATERS", "Engine", "LenientEngine"]

ENGINES: dict[str, type[Engine]] = {
    name: import_module(f"{__name__}.{name}").ADAPTER for name in supported.ENGINES
}
UPDATERS = {name: engine.UPDATER for name, engine in ENGINES.items() if engine.UPDATER}
