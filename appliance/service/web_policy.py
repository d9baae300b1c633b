"""What a chain from the web UI may not do: have root read or write a file, or run a program."""

from collections.abc import Iterator

from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import NAME, Location
from appliance.chain.model import Chain
from appliance.chain.ports import vhost_socket
from appliance.chain.steps.copies import Files
from appliance.core import settings
from appliance.functions.engines import ENGINES
from appliance.rules import store
from appliance.rules.sources import BUILT_IN

SAFE_STEPS = {
    "firewall",
    "inspect",
    "nat",
    "balance",
    "mark",
    "limit",
    "divert",
    "mirror",
    "record",
    "monitor",
}
"""With the exceptions below. A new kind is refused until it is listed."""


def _unsafe(chain: Chain) -> Iterator[tuple[Location, str]]:
    for side, port in chain.ports.by_side().items() if chain.ports else ():
        if vhost_socket(port):
            yield ("ports", side), "a socket's path"
    for index, step in enumerate(chain.steps):
        if step.kind not in SAFE_STEPS:
            yield ("steps", index, step.kind), f"a {step.kind} step, which can use files"
        if vhost_socket(step.settings.tap() or ""):
            yield ("steps", index, step.kind), "a socket's path"
        if isinstance(step.settings, Files) and step.settings.folder:
            yield ("steps", index, step.kind, "folder"), "a folder"
        if step.monitor and not NAME.fullmatch(step.monitor.module):
            yield ("steps", index, "monitor", "module"), "a module's path"
    for index, inspect in chain.inspect_steps():
        for key in inspect.options:
            if not ENGINES[inspect.engine].SAFE_OPTIONS.fullmatch(key):
                yield ("steps", index, "inspect", "options", key), "an option that can use files"


def check(file: ChainFile) -> None:
    known = {*store.latest(), *BUILT_IN}
    allowed = settings.allows(settings.UNSAFE_CHAINS)
    for index, step in file.chain.inspect_steps():
        for position, source in enumerate(step.rules):
            if source not in known and not allowed:
                raise file.error(
                    ("steps", index, "inspect", "rules", position),
                    f"there is no rule set {source[:60]!r}. Import it under Rules",
                )
    for where, what in () if allowed else _unsafe(file.chain):
        raise file.error(
            where,
            f"the web UI may not set {what}, unless {settings.path()} has "
            f"`{settings.UNSAFE_CHAINS}: true`",
        )
