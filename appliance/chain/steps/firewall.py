from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from appliance.chain import matching
from appliance.chain.fields import ANY_CASE, ONE_OR_MANY, check_entries
from appliance.chain.steps.base import LARGE_ACL_MB, WAITING_MBUFS, Selective
from appliance.chain.steps.status import Count, StepStatus, counts

if TYPE_CHECKING:
    from appliance.chain.model import Chain

FIREWALL_RULES_MAX = 5_000
FIREWALL_ENTRIES_MAX = 20_000


def _rule(text: str) -> str:
    matching.parse_rule(text)
    return text


class FirewallStatus(StepStatus):
    kind: Literal["firewall"]
    rule_hits: list[Count]
    default_hits: Count
    fragments_waiting: Count = 0

    def line(self) -> str:
        hits = {f"by rule {number}": count for number, count in enumerate(self.rule_hits, 1)}
        return f"firewall; decisions: {counts(hits | {'by default': self.default_hits})}"


class Firewall(Selective):
    """Allows or denies new flows. The first rule that matches decides."""

    STATUS = FirewallStatus
    WEB_UI_MAY_USE = True

    default: Annotated[Literal["allow", "deny"], ANY_CASE] = Field(
        default="allow", description="For flows that no rule matches."
    )
    rules: Annotated[list[Annotated[str, AfterValidator(_rule)]], ONE_OR_MANY] = Field(
        default=[],
        max_length=FIREWALL_RULES_MAX,
        description="Such as `deny tcp from any to any port 23`.",
    )

    def entries(self, home_net: list[matching.Network]) -> Iterator[dict[str, Any]]:
        return matching.entries([matching.parse_rule(text) for text in self.rules], home_net)

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        allow = [matching.parse_rule(text).allow for text in self.rules]
        return super().front_config(chain) | {
            "allow": [self.default == "allow", *allow],
            "entries": list(self.entries(chain.home_net)),
        }

    def check(self, chain: "Chain") -> None:
        super().check(chain)
        check_entries(self.entries(chain.home_net), len(self.rules), FIREWALL_ENTRIES_MAX, "rules")

    def outline(self) -> list[str]:
        rules = (f"{n}. {' '.join(rule.split())}" for n, rule in enumerate(self.rules, 1))
        return [f"firewall, default {self.default}", *rules]

    def mbufs(self) -> int:
        return WAITING_MBUFS

    def tables_mb(self, chain: "Chain") -> int:
        return super().tables_mb(chain) + (LARGE_ACL_MB if self.rules else 0)
