"""Which live flows to list."""

import socket
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from appliance.chain.replies import FlowEnds, FlowEntry
from appliance.core.errors import BadInputError
from appliance.core.search_fields import CommunityId, FlowId, Network

FlowState = Literal["opening", "established", "closed", "unanswered", "answered"]
FlowPath = Literal["engine", "front", "switch", "kernel"]

_PROTOCOLS = {
    name: int(getattr(socket, f"IPPROTO_{name.upper()}"))
    for name in ("tcp", "udp", "icmp", "icmpv6", "gre", "esp", "sctp")
}


def _protocol(text: str) -> str:
    """Its number."""
    number = str(_PROTOCOLS.get(text.lower(), text))
    if number not in map(str, range(256)):
        raise ValueError(f"write {', '.join(_PROTOCOLS)}, or a number up to 255")
    return number


def _is_within(address: str, network: str) -> bool:
    try:
        return ip_address(address) in ip_network(network)
    except ValueError:  # a guest may say anything
        return False


class FlowFilter(BaseModel):
    """A flow must fit all that is given."""

    model_config = ConfigDict(defer_build=True)

    address: Network | None = Field(
        default=None, description="An address or network, at either end and either side of a NAT."
    )
    port: Annotated[int, Field(ge=0, le=65535)] | None = Field(
        default=None, description="A TCP or UDP port, at either end and either side of a NAT."
    )
    proto: Annotated[str, AfterValidator(_protocol)] | None = Field(
        default=None, description="A name such as tcp, or a number."
    )
    state: FlowState | None = None
    path: FlowPath | None = None
    flow_id: FlowId | None = None
    community_id: CommunityId | None = Field(
        default=None, description="That of either side of a NAT."
    )

    def for_front(self) -> dict[str, int | str]:
        """The arguments of the `flows` request. See dataplane/lib/chain/flow_filter.h."""
        given = self.model_dump(include=set(FlowFilter.model_fields), exclude_none=True)
        return given | ({"proto": int(self.proto)} if self.proto else {})

    def fits(self, flow: FlowEntry) -> bool:
        """A front end of the first release takes no filter, and answers with every flow."""
        for key in ("path", "flow_id"):
            if getattr(self, key) is not None and key not in flow.model_fields_set:
                raise _too_old(key)
        if self.community_id and "flow_id" not in flow.model_fields_set:
            raise _too_old("community_id")
        sides: list[FlowEnds] = [flow, *filter(None, [flow.translated])]
        addresses = [each for side in sides for each in (side.src_ip, side.dest_ip)]
        ports = [side.given().get(key) for side in sides for key in ("src_port", "dest_port")]
        return (
            (not self.address or any(_is_within(each, self.address) for each in addresses))
            and self.port in (None, *ports)
            and self.proto in (None, str(flow.proto))
            and self.state in (None, flow.state)
            and self.path in (None, flow.path)
            and self.flow_id in (None, flow.flow_id)
            and self.community_id in (None, *(side.community_id for side in sides))
        )


def _too_old(key: str) -> BadInputError:
    return BadInputError(
        f"the chain's front end is of an earlier release, whose flows have no {key}",
        "Restart the chain, with current images if it runs in guests",
    )
