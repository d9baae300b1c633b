"""This host's cluster."""

from appliance.alerts.merging import Arguments, Stores
from appliance.alerts.questions import Answer
from appliance.cluster import identity
from appliance.core.rpc import UnreachableError
from appliance.service.cluster_status import ClusterStatus
from webui.api.routing import ask, controller, route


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
