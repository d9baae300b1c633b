"""Blocks addresses on live chains, for a time."""

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

from appliance.chain.plan import FRONT
from appliance.chain.steps.inspect import BLOCK_SECONDS_MAX
from appliance.core.errors import BadInputError, TandemError
from appliance.runtime.instance import Instance, running

BLOCKS_MAX = 65_536


def _ask(instance: Instance, command: str, field: str, **arguments: int | str) -> dict[str, Any]:
    reply = instance.ask(FRONT, command, **arguments)
    if reply is None or field not in reply:
        raise TandemError(
            f"the front end of {instance.record.name} does not answer. See `tandem status`"
        )
    return reply


def set_on(instance: Instance, address: str, seconds: int) -> None:
    prefix = f"{address}/{128 if ':' in address else 32}"
    if refused := _ask(instance, "block", "refused", address=prefix, seconds=seconds)["refused"]:
        raise TandemError(f"{instance.record.name}: {refused}. Unblock some")


def _set(name: str | None, address: str, seconds: int) -> dict[str, Any]:
    try:
        found = ip_address("" if "%" in address else address.strip())
    except ValueError:
        raise BadInputError(
            f"{address!r} is not one address. Write one like 192.0.2.1 or 2001:db8::1. "
            "For a network, use a firewall rule"
        ) from None
    chains = [each for each in running(name) if each.record.ready]
    if not chains:
        raise BadInputError("no chain is up. Start one with `tandem up CHAIN`")
    for instance in chains:
        set_on(instance, str(found), seconds)
    return {"address": str(found), "seconds": seconds, "chains": [e.record.name for e in chains]}


def block(name: str | None, address: str, seconds: int) -> dict[str, Any]:
    """Drop everything from and to an address, on one chain or all. It replaces an earlier block."""
    if not 0 < seconds <= BLOCK_SECONDS_MAX:
        raise BadInputError(f"a block lasts from 1 to {BLOCK_SECONDS_MAX:,} seconds")
    return _set(name, address, seconds)


def unblock(name: str | None, address: str) -> dict[str, Any]:
    """Lifting a block that is not there is no error."""
    return _set(name, address, 0)


def blocks_of(instance: Instance) -> Iterator[dict[str, Any]]:
    cursor = 0 if instance.record.ready else None
    while cursor is not None:
        page = _ask(instance, "blocks", "blocks", cursor=cursor)
        yield from (each | {"chain": instance.record.name} for each in page["blocks"])
        following = page["next"]  # a guest is not trusted to come to an end
        cursor = following if cursor < (following or 0) <= BLOCKS_MAX else None


def blocks(name: str | None) -> Iterator[dict[str, Any]]:
    """Each one's `chain`, `address` and the `seconds` that it has left."""
    for instance in running(name):
        yield from blocks_of(instance)
