"""This host's cluster."""

from pydantic import Field

from appliance.alerts.merging import Arguments, Stores
from appliance.alerts.questions import Answer
from appliance.cluster import identity
from appliance.core.rpc import Job, UnreachableError
from appliance.service.cluster_status import ClusterStatus
from appliance.service.results import Drain
from webui.api.routing import Body, ask, controller, route, start_job


class Draining(Body):
    force: bool = Field(
        default=False, description="Even if no other member takes the traffic over."
    )


def alert_stores() -> Stores:
    """This host's own can be read while the controller is down."""
    if not (own := identity.public_name()):
        return Stores()
    client = controller()  # an export outlasts the request's context

    def ask_others(question: str, arguments: Arguments) -> dict[str, Answer]:
        answers: dict[str, Answer] = client.call(
            "ask_alert_stores", question=question, arguments=arguments
        )
        return answers

    try:
        return Stores(own, client.call("member_numbers"), ask_others)
    except UnreachableError as error:
        alone = Stores(own)
        alone.silent["the other members"] = str(error)
        return alone


@route("GET", "/cluster", "viewer")
def get_cluster() -> ClusterStatus:
    """Each member's health, release and chains, and whether changes can be made."""
    if not identity.public_name():
        return ClusterStatus()
    return ClusterStatus.model_validate(ask("status_of_cluster"))


@route("POST", "/cluster/drain", "operator", job=True)
def drain_member(json: Draining) -> Job[Drain]:
    """Move this host's traffic to the other members. If the job fails because the neighbours still
    send, the host stays drained."""
    return start_job("drain_member", force=json.force)


@route("DELETE", "/cluster/drain", "operator", job=True)
def undo_drain() -> Job[Drain]:
    """Bring this host back into the path, and start the chains that were stopped on it alone."""
    return start_job("undo_drain")
