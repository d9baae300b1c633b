"""The front ends and engines by name, apart from any user's chain."""

from collections.abc import Callable, Iterable
from pathlib import Path

from appliance import supported
from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Chain
from appliance.core import settings
from appliance.functions import fronts, inspection
from appliance.functions.engines import ENGINES, Engine
from appliance.functions.fronts import FRONTS, Front
from appliance.rules.sources import BUILT_IN

__all__ = ["ENGINES", "FRONTS", "Program", "engine", "front", "present", "typical"]

Program = Front | Engine


def typical(
    front: str = supported.DEFAULT_FRONT, engine: str = supported.DEFAULT_ENGINE
) -> ChainFile:
    step = {"inspect": {"engine": engine, "rules": str(BUILT_IN["starter"])}}
    chain = Chain.model_validate({"name": "typical", "front": front, "steps": [step]})
    return ChainFile(Path("a typical chain"), chain, {(): 1})


def engine(name: str) -> Engine:
    """Raises TandemError unless it loads the starter rules."""
    file = typical(engine=name)
    found = inspection.prepare(file)[0]
    inspection.try_out(file, 0, found)
    return found


def front(name: str) -> Front:
    return fronts.prepare(typical(front=name))


def present(make: Callable[[str], Program], names: Iterable[str]) -> dict[str, Program]:
    """Debian's and our own, and those that the operator has named."""
    return {
        name: make(name)
        for name in names
        if name not in supported.SUPPLIED or settings.install_prefix(name)
    }
