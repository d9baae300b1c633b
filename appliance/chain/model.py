from ipaddress import ip_network
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, IPvAnyNetwork, model_validator

from appliance import supported
from appliance.chain.capture import Capture
from appliance.chain.clustering import ON_OR_OFF, Clustering
from appliance.chain.fields import ANY_CASE, ONE_OR_MANY, FieldError, Model, Name
from appliance.chain.ports import Ports
from appliance.chain.steps import Step as Step
from appliance.chain.steps.base import Settings
from appliance.chain.steps.inspect import Inspect
from appliance.core.networks import Network, parse_network

DEFAULT_MAX_FLOWS = 1_000_000
STEPS_MAX = 8
MARKS_MAX = 16
CORES_MAX = 32
"""For the switch, and for the front end."""
ALL_WORKERS_MAX = 256
"""In all of a chain's steps."""
RING_PATHS_MAX = 256
"""Workers with `link: ring`, times the shards. DPDK has room for 2,560 rings and pools in all."""
WINDOW = 512
"""The requests that a worker may have at once."""
DROP_LOG_RATE_MAX = 5_000
"""As in dataplane/lib/chain/event_log.h."""
PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")

_Kind = TypeVar("_Kind", bound=Settings)


def _home_network(value: object) -> Network:
    network = parse_network(str(value).strip())
    if network.prefixlen == 0:
        raise ValueError(f"{network} leaves nothing outside. List your own networks only")
    return network


class Chain(Model):
    """Steps between two ports."""

    FOLDED: ClassVar = {
        "Rolling capture": "capture",
        "Drop log": "drop_log drop_log_rate",
        "Front end and runtime": "front runtime",
        "Performance": "fast_path max_flows latency hugepages front_cores switch_cores cpus",
    }

    name: Name = Field(description="Up to 32 letters, digits, - and _.")
    home_net: Annotated[
        list[Annotated[IPvAnyNetwork, BeforeValidator(_home_network)]], ONE_OR_MANY
    ] = Field(
        default=[ip_network(text) for text in PRIVATE_NETWORKS],
        min_length=1,
        max_length=128,
        title="Home network",
        description="The networks that you protect. Rules know them as `$HOME_NET` or `home`.",
    )
    front: Annotated[supported.FrontName, ANY_CASE] = Field(
        default=supported.DEFAULT_FRONT,
        title="Front end",
        description=f"It tracks flows and runs the steps. {supported.FRONT_NOTE}",
    )
    front_cores: int = Field(
        default=1,
        ge=1,
        le=CORES_MAX,
        title="Front end cores",
        description="Each is a thread with its own share of the flows.",
    )
    switch_cores: int = Field(
        default=1, ge=1, le=CORES_MAX, description="Each polls the ports on a CPU of its own."
    )
    runtime: Annotated[Literal["auto", "process", "vm"], ANY_CASE] = Field(
        default="auto",
        description="Whether the engines run as processes or in VMs. Auto takes VMs where the "
        "host has KVM and the guest images.",
    )
    cpus: list[Annotated[int, Field(ge=0, le=1023)]] = Field(
        default=[],
        description="A CPU for each of the switch's pollers, each shard and each worker, in order.",
    )
    latency: Annotated[Literal["normal", "low"], ANY_CASE] = Field(
        default="normal", description="Low keeps a core busy, so that the switch never sleeps."
    )
    ports: Ports | None = Field(
        default=None,
        description="Where the chain meets the network. A trial or a replay needs none.",
    )
    max_flows: int = Field(
        default=DEFAULT_MAX_FLOWS,
        ge=1024,
        le=16_000_000,
        title="Most flows at once",
        description="The size of the flow table.",
    )
    fast_path: Annotated[Literal["auto", "hardware", "off"], ANY_CASE] = Field(
        default="auto",
        description="Long flows that no step needs to see any more are forwarded without the "
        "front end.",
    )
    drop_log: bool = Field(
        default=True,
        title="Log dropped packets",
        description="They get `drop` records, which say why.",
    )
    drop_log_rate: int = Field(
        default=100,
        ge=1,
        le=DROP_LOG_RATE_MAX,
        title="Drop records a second",
        description="For each reason. Further drops are only counted.",
    )
    hugepages: bool = Field(default=True, description="Use hugepages if enough are free.")
    capture: Capture | None = Field(
        default=None,
        title="Capture to disk",
        description="Keeps the latest packets, so that a whole connection can be downloaded.",
    )
    cluster: Annotated[Clustering, ON_OR_OFF] = Field(
        default=Clustering(), description="In a cluster, off keeps the chain to this host."
    )
    steps: list[Step] = Field(
        min_length=1, max_length=STEPS_MAX, description="From inside to outside."
    )

    @property
    def is_one_armed(self) -> bool:
        return self.ports is not None and self.ports.span is not None

    @property
    def is_clustered(self) -> bool:
        """Whether it is the cluster's, if this host is a member of one."""
        return self.cluster.enabled

    @property
    def shards(self) -> int:
        every = (step.settings.can_be_sharded() for step in self.steps)
        return self.front_cores if all(every) else 1

    def steps_of(self, kind: type[_Kind]) -> list[tuple[int, _Kind]]:
        """The index and the settings of each."""
        every = enumerate(step.settings for step in self.steps)
        return [(index, settings) for index, settings in every if isinstance(settings, kind)]

    def inspect_steps(self) -> list[tuple[int, Inspect]]:
        """For the code that starts engines."""
        return self.steps_of(Inspect)

    def waits_for_verdicts(self) -> bool:
        """Whether a step holds packets until an engine has seen them."""
        every = (step.settings for step in self.steps)
        return any(each.engine_count() and not each.is_passive() for each in every)

    def marks(self) -> set[str]:
        return {name for step in self.steps for name in step.settings.marks_set()}

    def own_addresses(self) -> set[str]:
        """Those to which its steps translate."""
        return {address for step in self.steps for address in step.settings.own_addresses()}

    def channel_config(self) -> dict[str, Any]:
        """A front end or a worker of an earlier release knows no credit. With those, `window` is
        all that keeps the answers of all workers within one ring."""
        workers = sum(step.settings.worker_count() for step in self.steps)
        return {"own_window": WINDOW, "window": WINDOW // workers, "timeout_ms": 2000}

    def _check_step(self, step: Step) -> None:
        step.settings.check(self)
        if self.is_one_armed and not step.settings.is_passive():
            cure = step.settings.SPAN_CURE
            raise FieldError((), f"a chain on a span port only listens. {cure}")
        if self.ports and (tap := step.settings.tap()) in self.ports.by_side().values():
            raise FieldError((), f"{tap} is one of the chain's own ports. Use another")

    @model_validator(mode="after")
    def _steps_fit(self) -> Self:
        for index, step in enumerate(self.steps):
            try:
                self._check_step(step)
            except FieldError as error:
                raise FieldError(("steps", index, step.kind, *error.location), str(error)) from None
        if len(self.marks()) > MARKS_MAX:
            raise FieldError(("steps",), f"they set over {MARKS_MAX} marks. Use fewer")
        return self

    @model_validator(mode="after")
    def _workers_fit(self) -> Self:
        steps = [step for _, step in self.inspect_steps()]
        if sum(step.workers for step in steps) > ALL_WORKERS_MAX:
            raise FieldError(("steps",), f"they have over {ALL_WORKERS_MAX} workers. Use fewer")
        most = RING_PATHS_MAX // self.front_cores
        if sum(step.workers for step in steps if step.shares_memory()) > most:
            raise FieldError(
                ("steps",),
                f"with `front_cores: {self.front_cores}`, {most} workers can have `link: ring`. "
                "Use fewer, or `link: vhost-user`",
            )
        return self

    @model_validator(mode="after")
    def _capture_fits(self) -> Self:
        try:
            if self.capture:
                self.capture.check(self)
        except FieldError as error:
            raise FieldError(("capture", *error.location), str(error)) from None
        return self

    @model_validator(mode="after")
    def _a_core_for_each(self) -> Self:
        workers = sum(step.settings.engine_count() for step in self.steps)
        pollers = self.switch_cores + self.front_cores + workers
        if self.cpus and len(self.cpus) != pollers:
            raise FieldError(
                ("cpus",),
                f"list {pollers} cores: {self.switch_cores} for the switch, then "
                f"{self.front_cores} for the front end, then {workers} for the workers",
            )
        return self
