"""The front ends. Only its adapter, the module of its name here, knows how one is started."""

from importlib import import_module

from appliance import supported
from appliance.chain.chainfile import ChainFile
from appliance.core import settings
from appliance.functions.fronts.interface import Front

__all__ = ["FRONTS", "Front", "prepare"]

FRONTS: dict[str, type[Front]] = {
    name: import_module(f"{__name__}.{name}").ADAPTER for name in supported.FRONTS
}


def prepare(file: ChainFile) -> Front:
    with settings.with_prefixes(file.prefixes):
        return FRONTS[file.chain.front](file)
