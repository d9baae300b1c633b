"""Refuses the parameters that a route would otherwise ignore, such as a misspelt filter."""

import difflib
from typing import Any

from pydantic import BaseModel
from werkzeug.datastructures import MultiDict

from appliance.core.errors import BadInputError

NAME_SHOWN = 64


def _is_list(schema: dict[str, Any]) -> bool:
    return any(each.get("type") == "array" for each in schema.get("anyOf", [schema]))


def check(given: MultiDict[str, Any], model: type[BaseModel] | None) -> None:
    """`model` has those that the route takes."""
    fields = model.model_fields if model else {}
    known = [field.alias or name for name, field in fields.items()]
    for name, values in given.lists():
        if model is None or name not in known:
            close = difflib.get_close_matches(name[:NAME_SHOWN].lower(), known, 1)
            others = f"Use one of: {', '.join(known)}" if known else "This route takes none"
            raise BadInputError(
                f"{name[:NAME_SHOWN]}: there is no such parameter",
                f"Did you mean {close[0]}?" if close else others,
            )
        if len(values) > 1 and not _is_list(model.model_json_schema()["properties"][name]):
            raise BadInputError(f"{name}: give it once", field=name)
