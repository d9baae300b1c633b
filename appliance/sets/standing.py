"""Which version of a rule set or a list is saved, and which each chain has applied."""

from pydantic import Field

from appliance.core.models import Model


class UsingChain(Model):
    chain: str
    running: list[int] = Field(
        description="The version that it has applied, or two while its workers differ. It is "
        "empty if the chain is stopped, or only a version of it that is not applied names the set."
    )


class Standing(Model):
    name: str
    version: int = Field(description="The newest.")
    chains: list[UsingChain]
    elsewhere: list[str] = Field(description="Chains that use it only on other members.")
    digest: str = Field(
        description="It changes when the newest or any applied version does. Give it as "
        "`reviewed` to an apply or a rollback."
    )
