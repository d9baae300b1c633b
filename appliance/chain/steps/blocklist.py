from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from appliance.chain.fields import ONE_OR_MANY, FieldError, Text
from appliance.chain.steps import blocklist_table
from appliance.chain.steps.base import FrontFile, Selective
from appliance.chain.steps.status import Count, StepStatus

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile


class BlocklistStatus(StepStatus):
    kind: Literal["blocklist"]
    networks: Count
    dropped: Count

    def line(self) -> str:
        return f"blocklist; networks: {self.networks:,}; packets: {self.listed('dropped')}"


class Blocklist(Selective):
    """Drops everything from and to the addresses in your own lists."""

    STATUS = BlocklistStatus

    files: Annotated[list[Text], ONE_OR_MANY] = Field(
        min_length=1,
        max_length=64,
        description="Relative to the chain file, with an address or a network on each line.",
    )

    def inputs(self) -> list[str]:
        return self.files

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        try:
            return {"table": FrontFile("bin", blocklist_table.build(file, self.files))}
        except (OSError, ValueError) as error:
            raise FieldError(("files",), str(error)) from None

    def heap_mb(self) -> int:
        """For the longest table, while an edit replaces it."""
        return 224
