"""The one list of the engines and front ends that Tandem can run.

Each has an adapter of its name in functions/engines/ or functions/fronts/, which knows all about
it. Here is only what the packages below the adapters need, since they cannot ask one.
"""

from dataclasses import dataclass
from typing import Final, Literal

EngineName = Literal["suricata", "snort"]
FrontName = Literal["builtin", "fastclick"]

DEFAULT_ENGINE: Final[EngineName] = "suricata"
DEFAULT_FRONT: Final[FrontName] = "builtin"
CLICK_FRONT: Final[FrontName] = "fastclick"
"""The one that runs Click elements."""

STOCK_TABLES = "suricata/root/etc/suricata"
"""Where the data plane has classification and reference tables. They suit every engine."""


@dataclass(frozen=True, kw_only=True)
class Program:
    title: str
    supplied: bool
    """The operator installs it, and names its prefix in the settings."""


@dataclass(frozen=True, kw_only=True)
class Engine(Program):
    always_tells_matches: bool
    """Otherwise a worker tells the front end of its matches only if it was started to."""
    writes_protocol_records: bool
    feeds: dict[str, str]
    """The address of each well-known feed, in a dialect that it reads."""


_ET_OPEN = "https://rules.emergingthreats.net/open/{}/emerging.rules.tar.gz"
# Suricata reads nearly all of those for Snort 2.9, and none of those for Snort 3.
_COMMUNITY = "https://www.snort.org/downloads/community/community-rules.tar.gz"

ENGINES: dict[EngineName, Engine] = {
    "suricata": Engine(
        title="Suricata",
        supplied=False,
        always_tells_matches=True,
        writes_protocol_records=True,
        feeds={"et-open": _ET_OPEN.format("suricata-7.0.3"), "snort-community": _COMMUNITY},
    ),
    "snort": Engine(
        title="Snort",
        supplied=True,
        always_tells_matches=False,
        writes_protocol_records=False,
        feeds={"et-open": _ET_OPEN.format("snort-2.9.0"), "snort-community": _COMMUNITY},
    ),
}

RULE_FEEDS = {
    preset: {name: engine.feeds[preset] for name, engine in ENGINES.items()}
    for preset in ENGINES[DEFAULT_ENGINE].feeds
}
"""The addresses of each well-known feed, by engine."""

FRONTS: dict[FrontName, Program] = {
    "builtin": Program(title="The built-in front end", supplied=False),
    "fastclick": Program(title="FastClick", supplied=True),
}

SUPPLIED = tuple(name for name, each in (*FRONTS.items(), *ENGINES.items()) if each.supplied)
BUNDLED_ENGINES = tuple(name for name in ENGINES if name not in SUPPLIED)
"""They come with Tandem. scripts/fetch-NAME gets each one's root and headers."""

ENGINE_NOTE, FRONT_NOTE = (
    " ".join(
        f"{each.title} is not included, so you must supply it."
        for each in programs
        if each.supplied
    )
    for programs in (ENGINES.values(), FRONTS.values())
)
"""For the description of a field that chooses one."""
