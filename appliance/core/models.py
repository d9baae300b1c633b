"""The base of the values that layers hand to each other, and how they become JSON."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

_Value = TypeVar("_Value")

Omitted = Annotated[_Value | None, Field(exclude_if=lambda value: value is None)]
"""`key: Omitted[int] = None` is a key that the JSON leaves out while it is None."""


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,  # a command pays only for the models that it uses
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )


def _plain(value: object) -> Any:
    return to_jsonable_python(value, by_alias=True)


def to_json(value: object, indent: int | None = None) -> str:
    """Of plain values, models and dataclasses, in any mixture."""
    return json.dumps(value, indent=indent, default=_plain)
