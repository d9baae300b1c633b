"""The settings of a chain's rolling capture."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from appliance.chain import entries, groups
from appliance.chain.fields import Model
from appliance.chain.steps.base import (
    FrontFile,
    ListUse,
    Patterns,
    check_sides,
    group_files,
    groups_in,
    groups_named,
)

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

MBUFS = 258
"""TDM_CAPTURING_MBUFS."""

_BACKLOG_MB = 130
"""For the packets that wait in the front end while the disk pauses."""

_FLOW_BYTES = 24
"""What the front end keeps for each flow."""


class Capture(Model):
    """Keeps the latest packets on disk, so that a whole connection can be had as a pcap."""

    size_mb: int = Field(
        ge=16,
        le=4 << 20,
        description="Turns the capture on. The oldest packets go, to keep it to this size on disk.",
    )
    connection_kb: int | None = Field(
        default=None,
        ge=1,
        le=2 << 20,
        title="Most of a connection (KiB)",
        description="Only so much of each connection is captured. By default, all of it.",
    )
    match: Patterns = Field(
        default=[],
        max_length=256,
        title="Only connections that match",
        description="Patterns such as `tcp to any port 80`. Empty means all connections.",
    )

    @model_validator(mode="before")
    @classmethod
    def _has_settings(cls, given: object) -> object:
        if isinstance(given, bool | int | str):
            raise ValueError("give its size, as in `capture: {size_mb: 1000}`, or leave it out")
        return given

    def check(self, chain: "Chain") -> None:
        check_sides(self.match, chain)

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        """Without the size, which a front end in a guest must have no say in."""
        config: dict[str, Any] = {"connection_kb": self.connection_kb or 0}
        if self.match:
            config["match"] = entries.lines(entries.of_patterns(self.match, chain.home_net))
        return config

    def lists_used(self) -> Iterator[ListUse]:
        return groups_named("match", self.match)

    def group_uses(self, chain: "Chain") -> list[groups.Use]:
        return groups_in(self.match, chain)

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        return group_files("match_groups", file, self.group_uses(file.chain))

    def heap_mb(self, chain: "Chain") -> int:
        for_groups = groups.HEAP_MB if self.group_uses(chain) else 0
        return _BACKLOG_MB + for_groups + (chain.max_flows * _FLOW_BYTES >> 20)
