"""What a list of addresses must leave alone in a chain."""

from typing import TYPE_CHECKING

from appliance.lists import home

if TYPE_CHECKING:
    from appliance.chain.model import Chain


def needs(chain: "Chain") -> tuple[home.Need, ...]:
    own = {address for step in chain.steps for address in step.settings.needed_addresses()}
    return home.needs(chain.home_net, own)
