"""Answers for a packet that is only described. dataplane/lib/chain/rehearsal.h says how."""

from ipaddress import IPv4Address

from appliance.chain import trace_replies
from appliance.chain.model import Chain
from appliance.core.errors import BadInputError, TandemError
from appliance.core.progress import Progress
from appliance.service import deployments
from appliance.service.trace import engines, explaining, frames, front
from appliance.service.trace.results import Description, TracedPacket

HEAD_BYTES = 256
"""Of the frame, for the front end. Only an engine reads further."""

_MAC_PREFIX = bytes.fromhex("0254")
"""Of a step's own address, as in dataplane/lib/chain/neighbours.c."""


def _router(chain: Chain, packet: frames.Packet) -> bytes | None:
    """The MAC address of the first gateway on the packet's way, to which its sender would send."""
    steps = chain.steps if packet.side == "inside" else chain.steps[::-1]
    address = next(filter(None, (step.settings.router_address() for step in steps)), None)
    return _MAC_PREFIX + IPv4Address(address).packed if address else None


def trace(name: str | None, description: Description, asking: Progress | None) -> TracedPacket:
    """With `asking`, engines judge it too, in private replays that tell their progress to that."""
    instance = front.find_settled(name)
    chain = instance.record.chain
    packet = frames.read(description, chain)
    frame = packet.frame(_router(chain, packet))
    reply = front.ask(
        instance,
        trace_replies.Rehearsed,
        "rehearse",
        side=packet.side,
        length=len(frame),
        head=frame[:HEAD_BYTES].hex(),
    )
    if reply.refused == "invalid":
        raise BadInputError(f"the packet: protocol {packet.proto} needs a header of its own")
    front.check(instance, reply.refused)
    if reply.packet is None:
        raise TandemError(f"the front end of {chain.name} has left the packet out of its answer")
    found = explaining.packet(chain, reply.packet, described=True)
    if asking is None:
        return found
    deployment = deployments.of(instance).model_copy(update={"runtime": instance.record.runtime})
    steps = engines.judge(deployment, packet, found, asking)
    if steps and steps[-1].result == "dropped" and (reason := steps[-1].notes.get("reason")):
        end = explaining.dropped(chain, str(reason), steps[-1].step, steps)
    else:
        end = explaining.ending(chain, reply.packet, steps)
    return found.model_copy(update={"steps": steps, "end": end})
