"""Blocks addresses on live chains, for a time."""

from collections.abc import Iterator
from ipaddress import ip_address

from appliance.chain.fields import BLOCK_SECONDS_MAX, BLOCKS_MAX
from appliance.chain.replies import BlockPage, Outcome
from appliance.core.errors import BadInputError, TandemError
from appliance.runtime import counters
from appliance.runtime.instance import Instance, running
from appliance.runtime.status import Block, BlockChange


def set_on(instance: Instance, address: str, seconds: int) -> None:
    prefix = f"{address}/{128 if ':' in address else 32}"
    outcome = counters.ask_front(instance, Outcome, "block", address=prefix, seconds=seconds)
    if outcome.refused:
        raise TandemError(f"{instance.record.name}: {outcome.refused}. Unblock some")


def _set(name: str | None, address: str, seconds: int) -> BlockChange:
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
    return BlockChange(address=str(found), seconds=seconds, chains=[e.record.name for e in chains])


def block(name: str | None, address: str, seconds: int) -> BlockChange:
    """Drop everything from and to an address, on one chain or all. It replaces an earlier block."""
    if not 0 < seconds <= BLOCK_SECONDS_MAX:
        raise BadInputError(f"a block lasts from 1 to {BLOCK_SECONDS_MAX:,} seconds")
    return _set(name, address, seconds)


def unblock(name: str | None, address: str) -> BlockChange:
    """Lifting a block that is not there is no error."""
    return _set(name, address, 0)


def blocks_of(instance: Instance) -> Iterator[Block]:
    cursor = 0 if instance.record.ready else None
    while cursor is not None:
        page = counters.ask_front(instance, BlockPage, "blocks", cursor=cursor)
        for each in page.blocks:
            yield Block.model_validate(each.given() | {"chain": instance.record.name})
        # A guest is not trusted to come to an end.
        cursor = page.next if cursor < (page.next or 0) <= BLOCKS_MAX else None


def blocks(name: str | None) -> Iterator[Block]:
    for instance in running(name):
        yield from blocks_of(instance)
