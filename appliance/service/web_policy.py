"""What a chain from the web UI may not do: have root read or write a file, or run a program."""

from collections.abc import Iterator

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import Location
from appliance.chain.model import Chain
from appliance.chain.ports import Ports, socket_name, vhost_socket
from appliance.chain.steps.base import Settings
from appliance.core import settings
from appliance.functions import inspection
from appliance.rules import store
from appliance.rules.sources import BUILT_IN


def _unsafe_in(step: Settings) -> Iterator[tuple[Location, str]]:
    if not step.WEB_UI_MAY_USE:
        yield (), f"a {step.kind()} step, which can use files"
    if vhost_socket(step.tap() or ""):
        yield (), "a socket's path"
    yield from step.host_paths()


def _unsafe_ports(ports: Ports | None, above: Location = ()) -> Iterator[tuple[Location, str]]:
    if not ports:
        return
    for name, port in ports.by_side().items():
        if vhost_socket(port) and not socket_name(port):
            yield (*above, *ports.location(name)), "a socket's path (write vhost-user:NAME instead)"


def _unsafe(chain: Chain) -> Iterator[tuple[Location, str]]:
    yield from _unsafe_ports(chain.ports)
    for member, own in chain.cluster.members.items():
        yield from _unsafe_ports(own.ports, ("cluster", "members", member))
    for index, step in enumerate(chain.steps):
        for where, what in _unsafe_in(step.settings):
            yield ("steps", index, step.kind, *where), what
    for where in inspection.unsafe_options(chain):
        yield where, "an option that can use files"


def check(file: ChainFile) -> None:
    known = {*store.latest(), *BUILT_IN}
    allowed = settings.allows(settings.UNSAFE_CHAINS)
    for index, step in enumerate(file.chain.steps):
        for position, source in enumerate(step.settings.rule_sources()):
            if source not in known and not allowed:
                raise file.error(
                    ("steps", index, step.kind, "rules", position),
                    f"there is no rule set {source[:60]!r}. Import it under Rules",
                )
    step_files.lists(file)
    for where, what in () if allowed else _unsafe(file.chain):
        raise file.error(
            where,
            f"the web UI may not set {what}, unless {settings.path()} has "
            f"`{settings.UNSAFE_CHAINS}: true`",
        )
