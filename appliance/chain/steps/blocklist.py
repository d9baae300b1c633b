from typing import Annotated

from pydantic import Field

from appliance.chain.fields import ONE_OR_MANY, Selective, Text


class Blocklist(Selective):
    """Drops everything from and to the addresses in your own lists."""

    files: Annotated[list[Text], ONE_OR_MANY] = Field(
        min_length=1,
        max_length=64,
        description="Relative to the chain file, with an address or a network on each line.",
    )

    def inputs(self) -> list[str]:
        return self.files
