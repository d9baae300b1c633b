"""The regular expressions that users give for the text of rules."""

import re
from typing import Annotated

import regex
from pydantic import AfterValidator, Field

from appliance.core.errors import BadInputError

PATTERN_MAX = 1000


def checked(text: str) -> str:
    # The library spends memory on each repetition that it compiles.
    counts = 1
    for count in re.findall(r"(?<!\\)\{(\d{1,12})", text):
        counts *= max(1, int(count))
    if counts > 100_000:
        raise ValueError("its repetition counts are too large. Use + or *")
    try:
        regex.compile(text)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is not a valid regular expression: {error}") from None
    return text


Pattern = Annotated[str, Field(max_length=PATTERN_MAX), AfterValidator(checked)]


def too_slow(pattern: str) -> BadInputError:
    return BadInputError(f"the pattern {pattern[:80]!r} takes too long. Make it simpler")
