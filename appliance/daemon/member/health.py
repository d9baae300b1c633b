"""The duty that publishes what this member runs, and how that is doing."""

from appliance.daemon.member.context import Context
from appliance.service import member_health

LOOK_SECONDS = 2


def run(member: Context) -> None:
    while True:
        member.publish(member_health.SECTION, member_health.examine())
        if not member.wait(LOOK_SECONDS):
            return
