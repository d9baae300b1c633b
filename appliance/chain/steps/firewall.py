from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from appliance.chain import matching
from appliance.chain.fields import ANY_CASE, ONE_OR_MANY, Selective, check_entries

if TYPE_CHECKING:
    from appliance.chain.model import Chain

FIREWALL_RULES_MAX = 5_000
FIREWALL_ENTRIES_MAX = 20_000


def _rule(text: str) -> str:
    matching.parse_rule(text)
    return text


class Firewall(Selective):
    """Allows or denies new flows. The first rule that matches decides."""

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
