"""How Suricata reads the addresses in a rule's header."""

from appliance.core import ranges
from appliance.core.ranges import Ranges
from appliance.functions.engines.address_groups import IPV4, IPV6, Notation


class SuricataNotation(Notation):
    def _negated(self, named: Ranges, negated: Ranges) -> tuple[Ranges, Ranges]:
        return (), ranges.without(self._cover(named, negated), negated)

    def _cover(self, named: Ranges, negated: Ranges) -> Ranges:
        """A negation stands for the rest of its own IP version, unless some of that is named."""
        whole = (
            version[0]
            for version in (IPV4, IPV6)
            if ranges.common(negated, version) and not ranges.common(named, version)
        )
        return ranges.merged([*named, *whole])

    def needs_plain(self, keywords: list[str]) -> bool:
        """An IP-only rule is tried once for each way of a flow, but with one on every packet."""
        return "content" not in keywords and "pcre" not in keywords
