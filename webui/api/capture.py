"""Connections in the chains' rolling captures."""

from flask import Response, g

from appliance.capture.connection import Connection
from appliance.capture.folders import Found
from appliance.capture.results import CapturedConnection
from appliance.core.errors import NotFoundError
from webui import security
from webui.api.cluster import alert_stores
from webui.api.routing import bounded, controller, route

_PCAPNG = "application/x-pcapng"


def _find(chain: str, flow_id: int) -> Connection:
    client = controller()  # a download outlasts the request's context
    found = client.call("find_captured", chain=chain, flow_id=bounded(flow_id))
    return Connection(
        Found.model_validate(found),
        lambda name, number: client.open("open_capture_segment", chain=name, number=number),
    )


def _download(connection: Connection) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={connection.file_name}"}
    return Response(connection.pcapng(), mimetype=_PCAPNG, headers=headers)


@route("GET", "/connections/<chain>/<int:flow_id>/capture", "viewer")
def get_captured_connection(chain: str, flow_id: int) -> CapturedConnection:
    """What the chain's rolling capture holds of a connection, without the packets' contents."""
    return _find(chain, flow_id).summary()


@route("GET", "/connections/<chain>/<int:flow_id>/pcap", "operator", streams=(_PCAPNG,))
def get_connection_pcap(chain: str, flow_id: int) -> Response:
    """A connection's packets, as pcapng. Each download is in the audit log."""
    security.audit_reading()
    return _download(_find(chain, flow_id))


@route("GET", "/alerts/<int:number>/connection/pcap", "operator", streams=(_PCAPNG,))
def get_alert_connection_pcap(number: int) -> Response:
    """The packets of an alert's connection, as pcapng. Each download is in the audit log."""
    security.audit_reading()
    stores = alert_stores()
    alert, _ = stores.one(bounded(number))
    if stores.own and alert["member"] != stores.own:
        raise NotFoundError(f"the capture of this alert's connection is on {alert['member']}")
    flow_id = alert.get("flow_id")
    if type(flow_id) is not int or flow_id < 0:
        raise NotFoundError("this alert has no flow_id, so its connection cannot be found")
    g.audit_detail = {"chain": alert["chain"], "flow_id": flow_id}
    return _download(_find(alert["chain"], flow_id))
