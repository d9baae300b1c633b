"""What `status` says of a chain's links to the other members, and of traffic that comes one way."""

import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from appliance.chain.model import Chain
from appliance.chain.replies import Account
from appliance.cluster import daemon_process, identity
from appliance.cluster.records import Record
from appliance.core import files
from appliance.core.errors import Diagnosis
from appliance.runtime.instance import Instance
from appliance.runtime.status import Cause, CopyLink

_HARM = "so a new connection may be cut if it moves, and a new block is not shared"
_SHARD_MB, _ENTRY_BYTES = 6, 64
"""What a member's front end allocates: see dataplane/lib/chain/copying_state.h."""

_log = logging.getLogger(__name__)


class _Noted(Record):
    links: list[CopyLink] = Field(default=[])
    front_is_too_old: bool = False


def _path(instance: Instance) -> Path:
    return instance.folder / "copy-links.json"


def note(instance: Instance, links: list[CopyLink], front_is_too_old: bool) -> None:
    """For the member daemon."""
    noted = _Noted(links=links, front_is_too_old=front_is_too_old)
    try:
        files.write(_path(instance), noted.model_dump_json(), durable=False)
    except FileNotFoundError:  # the chain is going down
        pass
    except OSError as error:  # the copying must go on all the same
        _log.warning("status cannot show the links of %s: %s", instance.record.name, error)


def _is_copied(chain: Chain) -> bool:
    return chain.is_clustered and identity.with_chains() is not None


def heap_mb(chain: Chain, shards: int) -> int:
    """Several shards have room for twice their share of the flows."""
    entries = chain.max_flows * min(shards, 2)
    return shards * _SHARD_MB + (entries * _ENTRY_BYTES >> 20) if _is_copied(chain) else 0


def _read(instance: Instance) -> _Noted:
    try:
        return _Noted.model_validate_json(_path(instance).read_bytes())
    except (FileNotFoundError, ValueError):  # the daemon has not come to it yet
        return _Noted()


def _cause(subject: str, problem: str, cure: str) -> Cause:
    return Cause.of("copies", subject, Diagnosis(f"{problem}, {_HARM}", cure), "passes")


def examine(instance: Instance) -> tuple[list[CopyLink] | None, list[Cause]]:
    """A chain that is no cluster's has no links, and not even an empty list."""
    if not _is_copied(instance.record.chain):
        return None, []
    if not daemon_process.running():
        problem = "the member daemon is not running, and nothing new is copied"
        return [], [_cause("", problem, "Run `sudo tandem cluster start`")]
    noted = _read(instance)
    if noted.front_is_too_old:
        problem = "the front end is of an earlier release, and copies no connection"
        return [], [_cause("", problem, "Restart the chain")]
    return noted.links, [
        _cause(
            link.member,
            f"nothing new is copied from {link.member} ({link.error})",
            f"Check that {link.member} runs, and that the management network reaches it",
        )
        for link in noted.links
        if link.state == "broken"
    ]


def one_way_causes(instance: Instance, account: Account) -> Iterator[Cause]:
    if not account.one_way or not (example := account.one_way.example):
        return
    problem = (
        "some connections cross this host in one direction only, so rules see half of each: "
        f"{example.sender} sends to {example.receiver} from {example.side}, and the answers go "
        "another way"
    )
    cure = (
        "Give the switches or routers on both sides the same symmetric hash, and the same order "
        "of links"
    )
    chain = instance.record.chain
    needs_both = any(step.settings.needs_both_directions() for step in chain.steps)
    drops = needs_both and not _is_copied(chain)
    yield Cause.of("one_way", "", Diagnosis(problem, cure), "partial" if drops else "passes")
