from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from appliance.chain.fields import FieldError, Location
from appliance.chain.steps.base import WAITING_MBUFS, Settings
from appliance.chain.steps.status import Count, StepStatus
from appliance.core import text
from appliance.supported import CLICK_FRONT

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

TEXT_MAX = 1 << 20


class ClickStatus(StepStatus):
    kind: Literal["click"]
    entered: Count
    passed: Count
    dropped: Count
    made: Count
    held: Count
    retracked: Count = 0

    def line(self) -> str:
        return f"click; packets: {self.listed('entered', 'passed', 'dropped', 'made', 'held')}"


class Click(Settings):
    """Sends the traffic through your own Click elements. It needs `front: fastclick`."""

    STATUS = ClickStatus
    NEEDS_ROOT = True  # the user's own elements may need anything

    elements: Annotated[str, StringConstraints(strip_whitespace=False)] | None = Field(
        default=None,
        description="The body of a compound element. Port 0 is outbound, and port 1 inbound.",
    )
    file: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="A file with that text, relative to the chain file."
    )
    per_shard: bool = Field(
        default=False,
        description="Gives each shard its own copy of the elements. Otherwise the chain has one.",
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

    def can_be_sharded(self) -> bool:
        return self.per_shard

    def warnings(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        yield from super().warnings(chain)
        if chain.front_cores > 1 and not self.per_shard:
            cure = (
                "If its elements share no state between flows and change no address, set "
                "`per_shard: true`"
            )
            yield (
                (),
                f"this step limits the front end to one core, whatever `front_cores` says. {cure}",
            )

    def outline(self) -> list[str]:
        return ["your own elements"]

    def inputs(self) -> list[str]:
        return [self.file] if self.file else []

    def read(self, file: "ChainFile") -> str:
        """The text of its elements."""
        if self.file is None:
            return self.elements or ""
        path = file.readable(self.file)
        try:
            if path.exists() and not path.is_file():
                raise ValueError("it is not a regular file")
            return text.read(path, TEXT_MAX)
        except OSError as error:
            problem = f"{error.strerror}. Give a path relative to the chain file"
        except ValueError as error:
            problem = str(error)
        raise FieldError(("file",), f"{file.locate(self.file)}: {problem}")

    def mbufs(self, shards: int) -> int:
        return 9216 + WAITING_MBUFS  # with 30 MB for the packets that Click makes

    def may_rewrite(self) -> bool:
        return True

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        yield "its elements start afresh, so connections that depend on their state may end"

    def identity(self) -> object:
        return self.elements, self.per_shard

    def fixes_graph(self) -> bool:
        return True
