from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from appliance.chain.fields import FieldError, Settings
from appliance.supported import CLICK_FRONT

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class Click(Settings):
    """Sends the traffic through your own Click elements. It needs `front: fastclick`."""

    elements: Annotated[str, StringConstraints(strip_whitespace=False)] | None = Field(
        default=None,
        description="The body of a compound element. Port 0 is outbound, and port 1 inbound.",
    )
    file: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="A file with that text, relative to the chain file."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.elements is None) == (self.file is None):
            raise ValueError("give it either `elements:` with Click text, or `file:` with a path")
        return self

    def check(self, chain: "Chain") -> None:
        if chain.front != CLICK_FRONT:
            raise FieldError(
                (),
                f"the {chain.front} front end runs no Click elements. Set `front: {CLICK_FRONT}`",
            )

    def identity(self) -> object:
        return self.elements

    def inputs(self) -> list[str]:
        return [self.file] if self.file else []

    def fixes_graph(self) -> bool:
        return True
