"""A tuning file's lines, and what a reader makes of one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from pydantic import ValidationError

from appliance.core import text
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError
from appliance.rules import remarks

SIZE_MAX = 4 << 20
SHOWN = 10
"""How many of a file's errors, or of its remarks."""

Remark = Callable[[str], None]
"""Tells the user something of the line that is being read."""
_Found = TypeVar("_Found")


def without_comment(line: str) -> str:
    return re.split(r"\s#", line, maxsplit=1)[0].strip()


@dataclass(frozen=True)
class TuningFile:
    name: str
    content: str

    @classmethod
    def decoded(cls, name: str, data: bytes) -> "TuningFile":
        try:
            return cls(name, text.read(data, SIZE_MAX))
        except ValueError as error:
            raise BadInputError(f"{name}: {error}") from None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Without comment lines. One that ends in a backslash is joined to the next."""
        parts: list[str] = []
        first = 0
        for number, line in enumerate([*self.content.split("\n"), ""], 1):
            line, first = line.strip(), first if parts else number
            if line.startswith("#"):
                continue
            backslashes = len(line) - len(line.rstrip("\\"))
            goes_on = backslashes % 2 == 1 and without_comment(line) == line
            parts.append(line[:-1] if goes_on else line)
            if not goes_on:
                if whole := "".join(parts).strip():
                    yield first, whole
                parts = []

    def read(self, reader: Callable[[str, Remark], list[_Found]]) -> list[_Found]:
        """Raises BadInputError unless every line is good."""
        found: list[_Found] = []
        errors, remarked = [], []
        for number, line in self.lines():
            place = f"{self.name}:{number}"
            said: list[str] = []
            try:
                found += reader(line, said.append)
            except ValidationError as error:
                errors.append(f"{place}: {first_fault(error)[1]}")
            except ValueError as error:
                errors.append(f"{place}: {error}")
            remarked += [f"{place}: {each}" for each in dict.fromkeys(said)]
        if errors:
            raise BadInputError("\n".join(errors[:SHOWN]))
        for each in remarked[:SHOWN]:
            remarks.tell(each)
        if remarked[SHOWN:]:
            remarks.tell(f"{self.name} has {len(remarked) - SHOWN:,} more notes of this kind")
        return found
