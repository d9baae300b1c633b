"""Gives orders to the gate by which a cluster's chain joins and leaves the path."""

from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import BaseModel

from appliance.chain.membership import GateReply, Hold, PathStatus, Role
from appliance.chain.model import Chain
from appliance.chain.plan import FRONT
from appliance.cluster import daemon_process, identity
from appliance.core import files
from appliance.core.errors import Diagnosis
from appliance.runtime import counters
from appliance.runtime.instance import Instance
from appliance.runtime.status import Cause, Traffic


@dataclass(frozen=True)
class Orders:
    role: Role
    hold: Hold | None = None
    last_resort: bool = False
    """It stays in the path even if it cannot inspect."""
    isolated: bool = False
    """It hears no other member. If the traffic shows that another is active, it stands down."""
    lease_seconds: int = 0
    """An active member that has had no orders for so long becomes a standby. 0 is never."""
    others_watched: bool = False
    """Other members hear LACP or BFD, so this one waits for it. LACP may be silent for 30 s."""


class Findings(BaseModel):
    """What the member's daemon knows of the chain's path, for `status`."""

    causes: list[Cause] = []
    warnings: list[str] = []


def is_wanted(chain: Chain) -> bool:
    """If this host were a member."""
    return chain.is_clustered and not chain.is_one_armed


def applies(chain: Chain) -> bool:
    return is_wanted(chain) and identity.with_chains() is not None


def is_missing(instance: Instance) -> bool:
    """Whether its front end is of a release that has no gate."""
    return instance.ask(FRONT, "gate") == {"error": "unknown request"}


def has_one_active_member(chain: Chain) -> bool:
    return bool(chain.own_addresses())


def front_settings(chain: Chain) -> dict[str, object]:
    """A front end starts out of the path, since it lacks the other members' connections."""
    orders = Orders("standby" if has_one_active_member(chain) else "spread", "starting")
    return {"gate": asdict(orders)} if applies(chain) else {}


def path_of(instance: Instance) -> PathStatus | None:
    """None while the gate is off. Raises TandemError if the front end does not answer."""
    return counters.ask_front(instance, GateReply, "gate").path


def order(instance: Instance, orders: Orders | None) -> PathStatus | None:
    """None turns the gate off."""
    given = asdict(orders) if orders else {}
    return counters.ask_front(instance, GateReply, "gate", orders=given).path


def _note(instance: Instance) -> Path:
    return instance.folder / "path.json"


def note(instance: Instance, found: Findings) -> None:
    files.write(_note(instance), found.model_dump_json(), durable=False)


def findings(instance: Instance, path: PathStatus | None) -> Findings:
    """For a chain whose front end answers, with the path that it gives."""
    if not applies(instance.record.chain):
        return Findings()
    if not daemon_process.running():
        found = Diagnosis("the member's daemon does not run", "Run `tandem cluster start`")
        traffic: Traffic = "stopped" if path and path.reason == "starting" else "passes"
        return Findings(causes=[Cause.of("out_of_path", "", found, traffic)])
    if not path:
        return Findings(warnings=["it takes no part in the cluster's failover yet"])
    try:
        return Findings.model_validate_json(_note(instance).read_bytes())
    except FileNotFoundError:
        return Findings()
