"""What the `nat` and `balance` steps share: a record of each flow that they translate."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field

if TYPE_CHECKING:
    from appliance.chain.model import Chain

_OTHER_WORDS = {"true": "on", "yes": "on", "false": "off", "no": "off"}


def _word(value: object) -> str:
    word = str(value).lower()
    return _OTHER_WORDS.get(word, word)


Log = Annotated[
    Literal["auto", "on", "off"],
    BeforeValidator(_word),
    Field(
        description="Whether each translated flow gets a `nat` record. Auto is on in a chain that "
        "has protocol records or a capture."
    ),
]


def log_config(log: Log, chain: "Chain") -> dict[str, bool]:
    """Its part of the step's front_config()."""
    investigated = chain.capture is not None or any(step.log for _, step in chain.inspect_steps())
    return {"log": True} if log == "on" or (log == "auto" and investigated) else {}
