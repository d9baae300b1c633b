"""How Snort reads the addresses in a rule's header."""

from appliance.core.networks import EVERYWHERE
from appliance.core.ranges import Ranges
from appliance.functions.engines.address_groups import IPV4, Notation, of_item


class SnortNotation(Notation):
    def _negated(self, named: Ranges, negated: Ranges) -> tuple[Ranges, Ranges]:
        return negated, named

    def _cover(self, named: Ranges, negated: Ranges) -> Ranges:
        return named or EVERYWHERE

    def _item(self, text: str) -> Ranges:
        """Any network that starts at 0.0.0.0 matches all of IPv4."""
        found = of_item(text)
        return IPV4 if found != EVERYWHERE and found[0][0] == 0 else found

    def start_of_copy(self, number: int, keywords: list[str]) -> list[tuple[str, str]]:
        """Rules that start alike share their checks, and then Snort sets a flowbit only if all of
        them match. So each copy starts with a check of its own, which every packet passes."""
        return [("isdataat", f"!{65535 - number}")] if "flowbits" in keywords else []

    def _can_say(self, item: str) -> bool:
        """It takes `::` for `any`, too."""
        network = item.removeprefix("!")
        return network == "0.0.0.0/0" or not (network == "::" or network.startswith("0.0.0.0"))
