from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from appliance import supported
from appliance.chain import own_network
from appliance.chain.fields import (
    ANY_CASE,
    AS_TEXT,
    BLOCK_SECONDS_MAX,
    ONE_OR_MANY,
    FieldError,
    Location,
    Model,
    Name,
    Options,
    number_range,
)
from appliance.chain.steps import inspect_trace
from appliance.chain.steps.base import QUEUE_MBUFS, WAITING_MBUFS, ListUse, Selective
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.steps.inspect_status import InspectStatus
from appliance.lists import home
from appliance.lists.kinds import Kind

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

WORKERS_MAX = 64
LISTS_MAX = 64
LIST_KINDS = tuple(kind for kind in Kind if kind is not Kind.PORTS)
RING_MBUFS = 1536
"""For the rings of a worker that shares the front end's memory."""
QUEUES_MBUFS, QUEUE_MIN = 32 * QUEUE_MBUFS, 256
"""What a step's queues share, one for each worker in each shard, and the least that one gets."""

LogKind = Literal["dns", "http", "tls", "ssh", "files", "flow"]
EVENT_TYPES = {kind: "fileinfo" if kind == "files" else kind for kind in get_args(LogKind)}
"""The `event_type` of each kind's records."""


def _log_kind(word: object) -> object:
    if not isinstance(word, str):
        return word
    return "files" if word.lower() in ("file", "fileinfo") else word.lower()


def _once_each(kinds: list[LogKind]) -> list[LogKind]:
    return [kind for kind in get_args(LogKind) if kind in kinds]


def _without_repeats(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


def sid_range(text: str) -> tuple[int, int]:
    return number_range(text, "a rule's sid", (1 << 32) - 1)


def _sids(text: str) -> str:
    sid_range(text)
    return text


class Reaction(Model):
    """What happens when one of some rules raises an alert."""

    sids: Annotated[list[Annotated[str, AS_TEXT, AfterValidator(_sids)]], ONE_OR_MANY] = Field(
        min_length=1, max_length=256, description="The rules' SIDs, or ranges like 2000-2999."
    )
    mark: Name | None = Field(default=None, description="Gives the flow this mark.")
    block: Annotated[Literal["client", "server"], ANY_CASE] | None = Field(
        default=None, description="Drops everything from and to the address of this end."
    )
    seconds: int = Field(
        default=600, ge=1, le=BLOCK_SECONDS_MAX, description="How long the block lasts."
    )

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.mark and not self.block:
            raise ValueError("give it `mark: NAME`, `block: client` or `block: server`")
        return self


class Inspect(Selective):
    """Shows the traffic to an intrusion detection engine."""

    STATUS = InspectStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Records and reactions": "log on_match",
        "Limit it to some traffic": "match mark",
        "Failure and overload": "on_failure on_overload failover_ms resume",
        "Bypass and offload": "offload bypass_encrypted_kb bypass_any_kb",
        "Workers and memory": "workers hash link memory_mb guest_memory_mb",
        "Engine settings": "strictness metadata options",
    }
    SPAN_CURE = "Set `mode: ids`"

    engine: Annotated[supported.EngineName, ANY_CASE] = Field(
        default=supported.DEFAULT_ENGINE, description=supported.ENGINE_NOTE
    )
    mode: Annotated[Literal["ips", "ids"], ANY_CASE] = Field(
        default="ips",
        description="IPS holds each packet until the engine has passed it, and can drop. IDS "
        "inspects a copy, and only alerts.",
    )
    rules: Annotated[list[Annotated[str, Field(min_length=1)]], ONE_OR_MANY] = Field(
        default=[],
        title="Rule sets",
        description="The rules that the engine loads. A chain file may also name files, folders "
        "or archives.",
    )
    lists: Annotated[list[Name], ONE_OR_MANY, AfterValidator(_without_repeats)] = Field(
        default=[],
        max_length=LISTS_MAX,
        description="Stored lists. Each one's action says whether a match alerts or drops.",
        json_schema_extra={"list_kinds": list(LIST_KINDS)},
    )
    workers: int = Field(
        default=1,
        ge=1,
        le=WORKERS_MAX,
        description="Copies of the engine, which share the flows. Add more if one cannot keep up.",
    )
    hash: Annotated[Literal["flow", "pair"], ANY_CASE] = Field(
        default="flow",
        title="Share flows by",
        description="Flow spreads the load best. Pair keeps all flows between two addresses on "
        "one worker.",
    )
    on_failure: Annotated[Literal["closed", "open"], ANY_CASE] = Field(
        default="closed",
        title="While no worker is up",
        description="Fail closed drops packets. Fail open lets them pass uninspected.",
    )
    failover_ms: int = Field(
        default=700,
        ge=300,
        le=60_000,
        title="Failover time (ms)",
        description="A worker that is silent for this long counts as failed.",
    )
    on_overload: Annotated[Literal["closed", "open"], ANY_CASE] = Field(
        default="closed",
        title="While workers are overloaded",
        description="Fail closed drops the packets that find a queue full. Fail open lets them "
        "pass uninspected.",
    )
    resume: bool = Field(
        default=True,
        title="Resume open connections",
        description="A new or restarted worker takes over connections whose start it has missed.",
    )
    on_match: list[Reaction] = Field(
        default=[],
        max_length=32,
        title="Reactions",
        description="Mark a flow, or block an address for a time, when certain rules raise an "
        "alert.",
    )
    log: Annotated[
        list[Annotated[LogKind, BeforeValidator(_log_kind)]],
        ONE_OR_MANY,
        AfterValidator(_once_each),
    ] = Field(
        default=[],
        title="Protocol records",
        description="The engine logs these for investigations, whether or not a rule matches.",
    )
    offload: Annotated[Literal["auto", "off"], ANY_CASE] = Field(
        default="auto", description="Auto stops inspecting a flow once no loaded rule can match it."
    )
    bypass_encrypted_kb: int | None = Field(
        default=None,
        ge=8,
        le=1 << 30,
        title="Bypass encrypted flows after (KiB)",
        description="No rule sees the rest of a TLS, QUIC or SSH flow. Empty means never.",
    )
    bypass_any_kb: int | None = Field(
        default=None,
        ge=8,
        le=1 << 30,
        title="Bypass any flow after (KiB)",
        description="No rule sees the rest of the flow. Empty means never.",
    )
    metadata: bool = Field(
        default=True,
        title="Share the front end's work",
        description="The engine reuses what the front end has found out about a packet.",
    )
    link: Annotated[Literal["vhost-user", "ring"], ANY_CASE] = Field(
        default="vhost-user",
        title="Link to the workers",
        description="vhost-user goes through the switch. A ring is in shared memory.",
    )
    strictness: Annotated[Literal["strict", "normal", "lax"], ANY_CASE] = Field(
        default="normal",
        description="How readily an IPS step drops irregular packets that no rule matches.",
    )
    memory_mb: int | None = Field(
        default=None,
        ge=256,
        le=1 << 18,
        title="Engine memory (MiB)",
        description="The most that each worker's engine may use. Empty means as much as the guest"
        " memory.",
    )
    guest_memory_mb: int = Field(
        default=2048,
        ge=384,
        le=1 << 18,
        description="The size of each worker's guest, in the VM runtime.",
    )
    options: Options = Field(
        default={},
        title="Engine options",
        description="The engine's own settings, by the names in its manual.",
    )

    @model_validator(mode="after")
    def _has_something_to_match(self) -> Self:
        if not self.lists and "rules" not in self.model_fields_set:
            raise FieldError(("rules",), "this is required, unless the step has `lists`")
        return self

    @model_validator(mode="after")
    def _ids_never_drops(self) -> Self:
        for number, reaction in enumerate(self.on_match):
            if reaction.block and self.mode == "ids":
                raise FieldError(
                    ("on_match", number, "block"), "an ids step drops nothing. Set `mode: ips`"
                )
        return self

    @model_validator(mode="after")
    def _engine_can_log(self) -> Self:
        if self.log and not (engine := supported.ENGINES[self.engine]).writes_protocol_records:
            raise FieldError(
                ("log",),
                f"{engine.title} writes no protocol records. Move `log` to a step of its own, "
                f"with `engine: {supported.DEFAULT_ENGINE}`, `mode: ids` and `rules: []`",
            )
        return self

    def event_types(self) -> tuple[str, ...]:
        """Of the records that its workers write, other than alerts."""
        return tuple(EVENT_TYPES[kind] for kind in self.log)

    def warnings(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        yield from super().warnings(chain)
        if self.log and self.bypass_any_kb:
            risk = (
                "a flow has no more records once it is past this size. Remove this key to log "
                "all of it"
            )
            yield ("bypass_any_kb",), risk
        elif "flow" in self.log and self.bypass_encrypted_kb:
            risk = (
                "a flow's record ends when the flow reaches this size. Remove this key to count "
                "all of it"
            )
            yield ("bypass_encrypted_kb",), risk

    def lists_used(self) -> Iterator[ListUse]:
        yield from super().lists_used()
        for position, name in enumerate(self.lists):
            yield ListUse(("lists", position), name, LIST_KINDS)

    def list_warnings(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        yield from super().list_warnings(file)
        for position, name in enumerate(self.lists):
            where, stored = ("lists", position), file.stored_list(name)
            if stored.action == "drop" and self.mode == "ids":
                yield where, f"the list {name} is set to drop, and an ids step only alerts"
            if stored.kind is Kind.ADDRESSES:
                needs = own_network.needs(file.chain)
                found = home.overlap(stored.entries(), needs, stored.recipe.allowed)
                yield from ((where, each) for each in found.warnings(f"the list {name}", "matched"))

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        reactions = [
            each.model_dump(exclude_none=True) | {"sids": sid_range(text)}
            for each in self.on_match
            for text in each.sids
        ]
        return (
            super().front_config(chain)
            | chain.channel_config()
            | {
                "in_path": self.mode == "ips",
                "fail_open": self.on_failure == "open",
                "overload_open": self.on_overload == "open",
                "resume": self.resume,
                "strictness": self.strictness,
                "failover_ms": self.failover_ms,
                "metadata": self.metadata,
                "link": self.link,
                "workers": self.workers,
                "queue": self._queue_size(chain.shards),
                "by_flow": self.hash == "flow",
                "on_match": reactions,
                "offload": self.offload == "auto" and "flow" not in self.log,
                "whole_flows": "flow" in self.log,
                "bypass_encrypted_kb": self.bypass_encrypted_kb or 0,
                "bypass_any_kb": self.bypass_any_kb or 0,
            }
        )

    def identity(self) -> object:
        fixed = self.model_dump(
            include={
                "engine",
                "mode",
                "metadata",
                "link",
                "strictness",
                "memory_mb",
                "guest_memory_mb",
                "options",
                "log",
            }
        )
        always = supported.ENGINES[self.engine].always_tells_matches
        return fixed | {"tells_matches": always or bool(self.on_match)}

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        if self.mode == "ids" or self.resume:
            return
        if was is None or restarts:
            yield "`resume` is off, so its new workers may reset the connections that are open"
        elif self.workers < was.workers:
            yield "`resume` is off, so the connections of the workers that go may be reset"

    def files_named(self) -> list[Path]:
        """In its options."""
        words = (word for value in self.options.values() for word in value.split())
        return [Path(word) for word in words if word.startswith("/")]

    def is_passive(self) -> bool:
        return self.mode == "ids"

    def marks_set(self) -> set[str]:
        return {each.mark for each in self.on_match if each.mark}

    def outline(self) -> list[str]:
        return [f"{self.engine} in {self.mode} mode; workers: {self.workers}"]

    def explain(self, hop: Hop, headers: Headers, passed: bool) -> Iterator[str]:
        return inspect_trace.phrases(hop, supported.ENGINES[self.engine].title)

    def inputs(self) -> list[str]:
        return self.rules + list(self.option_files().values())

    def option_files(self) -> dict[str, str]:
        """The files that its engine reads along with the rules, by option."""
        return {key: value for key, value in self.options.items() if key.endswith("-file")}

    def rule_sources(self) -> list[str]:
        return self.rules

    def _queue_size(self, shards: int) -> int:
        return max(QUEUE_MIN, min(QUEUE_MBUFS, QUEUES_MBUFS // (self.workers * shards)))

    def mbufs(self, shards: int) -> int:
        each = self._queue_size(shards) + (RING_MBUFS if self.shares_memory() else 0)
        return self.workers * each + QUEUE_MBUFS + WAITING_MBUFS

    def engine_count(self) -> int:
        return self.workers

    def engine_guest_mb(self, system_mb: int) -> int:
        if self.memory_mb and self.memory_mb > self.guest_memory_mb:
            return self.memory_mb + system_mb
        return self.guest_memory_mb

    def shares_memory(self) -> bool:
        return self.link == "ring"

    def needs_both_directions(self) -> bool:
        return True

    def fails_open(self) -> bool:
        return self.on_failure == "open"
