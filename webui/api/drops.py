"""What the reasons for a drop mean."""

from appliance.chain.drop_reasons import REASONS, DropReason
from appliance.core.models import Model
from webui.api.routing import route


class DropReasons(Model):
    reasons: list[DropReason]


@route("GET", "/drop-reasons", "viewer")
def drop_reasons() -> DropReasons:
    """Each reason for which a packet is dropped, with its meaning and its cure."""
    return DropReasons(reasons=list(REASONS.values()))
