"""Reads a chain's settings as an earlier release recorded them, without the keys added since.

Such a chain runs as if those had their defaults. Keys are named by their paths, without indexes,
such as `steps.inspect.strictness`.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

Defaults = dict[str, Any]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


@cache
def _parts(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    fields = model.model_fields.items()
    return {key: part for key, field in fields for part in _models_in(field.annotation)}


def fill(settings: object, model: type[BaseModel], prefix: str = "") -> Defaults:
    """Add the missing keys, at any depth. Returns them, and their defaults."""
    added: Defaults = {}
    if isinstance(settings, list):
        for each in settings:
            added |= fill(each, model, prefix)
    elif isinstance(settings, dict):
        for key, field in model.model_fields.items():
            if key not in settings and not field.is_required():
                default = to_jsonable_python(field.get_default(call_default_factory=True))
                settings[key] = added[prefix + key] = default
            elif key in _parts(model):
                added |= fill(settings.get(key), _parts(model)[key], f"{prefix}{key}.")
    return added


def strip(settings: object, added: Defaults, prefix: str) -> object:
    """Without those of the added keys that have their defaults."""
    if isinstance(settings, list):
        return [strip(each, added, prefix) for each in settings]
    if not isinstance(settings, dict) or not added:
        return settings
    return {
        key: strip(value, added, f"{prefix}{key}.")
        for key, value in settings.items()
        if (f"{prefix}{key}", value) not in added.items()
    }
