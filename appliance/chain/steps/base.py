"""What the settings of every kind of step share. docs/internals/adding-a-step.md has an example."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import AfterValidator, Field

from appliance.chain import entries, first_release, groups, matching
from appliance.chain.fields import ONE_OR_MANY, FieldError, Location, Model, Name
from appliance.chain.openings import Judge
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.steps.status import FirewallHits, StepStatus
from appliance.lists.kinds import Kind

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

QUEUE_MBUFS = 2048
"""For a full queue of packets."""
WAITING_MBUFS = 256
"""For the packets that wait for a first fragment, or for an answer to ARP."""


@dataclass(frozen=True)
class FrontFile:
    """A file that a step gives the front end, which gets a copy of its own."""

    suffix: str
    content: bytes


class ListUse(NamedTuple):
    location: Location
    """Inside the step."""
    name: str
    kinds: Collection[Kind]
    """Those that fit there."""


@dataclass(frozen=True)
class Recorder:
    """A program on the host that writes what a step sends it to rotating files."""

    suffix: str
    file_bytes: int
    files: int
    folder: str | None
    """The step's setting of this name."""


class Settings(Model):
    """The base of every kind of step.

    A method that finds a fault raises FieldError, with a location inside the step.
    """

    STATUS: ClassVar[type[StepStatus]]
    """The model of its counters."""

    WEB_UI_MAY_USE: ClassVar[bool] = False
    """Apart from its host_paths(). The web UI must not have root use a file or run a program."""

    NEEDS_ROOT: ClassVar[bool] = False
    """Whether the front end must keep its privileges and all of the host's files for it."""

    SPAN_CURE: ClassVar[str] = "Remove this step"
    """What to do if it is not passive, in a chain on a span port."""

    TAP_SETTING: ClassVar[str] = ""
    """The one that names its tap()."""

    CREATES_TAP: ClassVar[bool] = False
    """Whether an interface is made for its tap(), if there is none of that name."""

    @classmethod
    def kind(cls) -> str:
        """Its key in a chain file, which is the name of its module."""
        return cls.__module__.rpartition(".")[2]

    def check(self, chain: "Chain") -> None:
        """Raise FieldError for what is wrong only in this chain."""

    def warnings(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        """What is valid but may not be meant: each place in the step, with the risk and a cure."""
        return iter(())

    def list_warnings(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        """The same for what its lists hold. Each new version of a list repeats them, and so does
        the chain's status. It may raise FieldError, as front_files() would."""
        return iter(())

    def host_paths(self) -> Iterator[tuple[Location, str]]:
        """Each setting that names a path of the host's, and what that is, such as `a folder`."""
        return iter(())

    def shown(self) -> dict[str, Any]:
        """Its kind, and the settings that its status shows."""
        return {"kind": self.kind()} | self.model_dump(include=self.STATUS.shown_settings())

    def outline(self) -> list[str]:
        """Lines for people, which head the step in a generated configuration."""
        return [self.kind()]

    # What the front end is given.

    def front_kind(self) -> str:
        """The name of the tdm_step_kind that runs it."""
        return self.kind()

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        """The JSON for that kind's `init`."""
        return {}

    def for_first_release(self, chain: "Chain", config: dict[str, Any]) -> dict[str, Any]:
        """The same, for a front end of that release. Raises first_release.TooNewError."""
        return config

    def inputs(self) -> list[str]:
        """The files that it reads, by the names in its settings. A change to one replaces it."""
        return []

    def lists_used(self) -> Iterator[ListUse]:
        """The stored lists that it names. ChainFile.stored_list() gives each one's content."""
        return iter(())

    def group_uses(self, chain: "Chain") -> list[groups.Use]:
        """The places in its rules and patterns that name lists as groups."""
        return []

    def empty_inputs(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        """Those of its inputs() that hold nothing, as after a failed download."""
        return iter(())

    def newer_list_use(self, file: "ChainFile") -> str | None:
        """What it does with lists that a front end of the first release cannot, if anything."""
        return "a named group" if self.group_uses(file.chain) else None

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        """Each key is added to its front_config(), with the path of the front end's copy."""
        return {}

    def check_files(self, file: "ChainFile") -> None:
        """Raise FieldError if the front end would refuse them."""
        self.front_files(file)

    # What it needs.

    def mbufs(self, shards: int) -> int:
        """The most packets that it keeps in each shard. No fewer than its kind in C asks for."""
        return QUEUE_MBUFS

    def can_be_sharded(self) -> bool:
        """Whether it works in a front end with several shards."""
        return True

    def tables_mb(self, chain: "Chain") -> int:
        """What it takes of DPDK's memory, besides those."""
        return 0

    def heap_mb(self) -> int:
        """What it takes outside DPDK's memory, for which a front end's guest must have room."""
        return 0

    def engine_count(self) -> int:
        """How many workers it has that run an engine."""
        return 0

    def rule_sources(self) -> list[str]:
        """Its setting `rules`, if it has engines. Those take other rules without being replaced."""
        return []

    def engine_guest_mb(self, system_mb: int) -> int:
        """What the guest of each needs outside DPDK's memory, of which its system takes so much."""
        return system_mb

    def recorder(self) -> Recorder | None:
        return None

    def worker_count(self) -> int:
        """How many programs the front end talks to for it."""
        return self.engine_count() + (self.recorder() is not None)

    def shares_memory(self) -> bool:
        """Whether its workers live in the front end's memory, and have no port on the switch."""
        return False

    def tap(self) -> str | None:
        """The port to which it sends packets, besides the chain's own."""
        return None

    # What it does to packets.

    def is_passive(self) -> bool:
        """Whether it never delays, changes or drops a packet."""
        return False

    def needs_both_directions(self) -> bool:
        """Whether it may drop a connection of which it sees only one direction."""
        return False

    def fails_open(self) -> bool:
        """Whether packets pass while none of its workers is up."""
        return False

    def marks_set(self) -> set[str]:
        return set()

    def own_addresses(self) -> set[str]:
        """Those to which it translates."""
        return set()

    def exclusive_addresses(self) -> set[str]:
        """Those that no other kind of step may answer for."""
        return set()

    def needed_addresses(self) -> set[str]:
        """Its own and its routers', which a list must not block."""
        return self.own_addresses() | self.exclusive_addresses()

    def protected_networks(self) -> list[str]:
        """The addresses and networks that its settings show to be behind the chain."""
        return []

    def hiding_addresses(self) -> list[str]:
        """Those of its own behind which inside hosts are."""
        return []

    def translates(self) -> bool:
        """Whether it changes the addresses of flows."""
        return bool(self.own_addresses())

    def may_rewrite(self) -> bool:
        """Whether a packet may leave it with other addresses or ports."""
        return self.translates()

    def router_address(self) -> str | None:
        """If hosts send to it as their router: the address that its MAC address is made from."""
        return None

    # What a trace says of it.

    def explain(self, hop: Hop, headers: Headers, passed: bool) -> Iterator[str]:
        """Phrases for what it has noted of a packet. Translations, marks and drops need none."""
        return (f"{name.replace('_', ' ')}: {value}" for name, value in hop.own_notes().items())

    def rule_line(self, rule: int | str) -> str | None:
        """One of its rules as it is written, by its number or `default`."""
        return None

    def hits(self, number: int, status: StepStatus) -> FirewallHits | None:
        """Its rules beside their counts, as the chain's step of this number."""
        return None

    # How it goes through an edit of a live chain.

    def identity(self) -> object:
        """A live step keeps its state through any edit that leaves this the same."""
        return None

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        """Phrases for the open connections that end when it is added, or replaces `was`."""
        return iter(())

    def judge(self, file: "ChainFile") -> Judge | None:
        """If it stops connections by their addresses and ports alone: which ones."""
        return None

    def fixes_graph(self) -> bool:
        """Whether a live chain that has it must keep its list of steps."""
        return False


def _pattern(text: str) -> str:
    matching.parse_pattern(text)
    return text


Patterns = Annotated[list[Annotated[str, AfterValidator(_pattern)]], ONE_OR_MANY]


def check_sides(match: list[str], chain: "Chain") -> None:
    for number, entry in enumerate(entries.of_patterns(match, chain.home_net)):
        if chain.is_one_armed and entry.rule.sides != matching.BOTH_SIDES:
            raise FieldError(
                ("match", number),
                "a span port has no inbound or outbound direction. Use `from home` or `to home`",
            )


def groups_named(
    field: str, texts: list[str], parse: Callable[[str], matching.Rule] = matching.parse_pattern
) -> Iterator[ListUse]:
    """In a setting that has rules or patterns."""
    for index, text in enumerate(texts):
        for name, kind in parse(text).groups() if groups.SIGN in text else ():
            yield ListUse((field, index), name, {kind})


def groups_in(match: list[str], chain: "Chain") -> list[groups.Use]:
    return list(entries.group_uses(entries.of_patterns(match, chain.home_net), "match"))


def group_files(key: str, file: "ChainFile", uses: list[groups.Use]) -> dict[str, FrontFile]:
    return {key: FrontFile("bin", groups.table(file, uses))} if uses else {}


class Selective(Settings):
    """A step that can be limited to some of the traffic."""

    match: Patterns = Field(
        default=[],
        max_length=256,
        title="Only flows that match",
        description="Patterns such as `tcp to any port 80`. Other flows skip this step. Empty "
        "means all flows.",
    )
    mark: Name | None = Field(
        default=None,
        title="Only flows with the mark",
        description="A mark step or an inspect step's reaction sets it. Other flows skip this "
        "step.",
    )

    def sees_everything(self) -> bool:
        return not self.match and not self.mark

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        config: dict[str, Any] = {"marks": [self.mark]} if self.mark else {}
        if self.match:
            config["match"] = entries.lines(entries.of_patterns(self.match, chain.home_net))
        return config

    def lists_used(self) -> Iterator[ListUse]:
        return groups_named("match", self.match)

    def group_uses(self, chain: "Chain") -> list[groups.Use]:
        return groups_in(self.match, chain)

    def list_warnings(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        return groups.warnings(file, self.group_uses(file.chain))

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        return group_files("match_groups", file, groups_in(self.match, file.chain))

    def for_first_release(self, chain: "Chain", config: dict[str, Any]) -> dict[str, Any]:
        found = entries.of_patterns(self.match, chain.home_net)
        return config | ({"match": first_release.objects(found)} if found else {})

    def check(self, chain: "Chain") -> None:
        check_sides(self.match, chain)
        if self.mark and self.mark not in chain.marks():
            raise FieldError(
                ("mark",),
                f"nothing sets the mark {self.mark}. Set it in an inspect step's `on_match`, or "
                "with a `mark` step",
            )
