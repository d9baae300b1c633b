"""Adds the responses to the OpenAPI description.

Their schemas take a while to work out, so that waits until someone asks for the description.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from appliance.core.models import Model, Omitted

FAILURES = (400, 401, 403, 404, 409, 413, 415, 422, 429, 503)
TOO_LONG = (414, 431)
"""For an address or headers. The HTTP server refuses those itself, with a page."""

_JSON = "application/json"


class Failure(Model):
    error: str
    field: Omitted[str] = None
    """The parameter or key that is at fault."""


@dataclass(frozen=True)
class Reply:
    """What an operation answers when it succeeds."""

    status: int
    model: Any
    content_types: tuple[str, ...]
    """Of a stream, which has no model."""


def _schemas(
    models: list[Any], requests: Mapping[str, object]
) -> tuple[dict[Any, JsonSchemaValue], dict[Any, JsonSchemaValue]]:
    """Each model's schema, and the named schemas that those refer to."""

    class Generator(GenerateJsonSchema):
        def normalize_name(self, name: str) -> str:
            name = super().normalize_name(name).rstrip("_")
            return f"{name}Response" if name in requests else name

        def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
            found = super().model_schema(schema)
            if found.get("additionalProperties") is False:  # a later release may add keys
                del found["additionalProperties"]
            return found

    found, named = TypeAdapter.json_schemas(
        [(model, "serialization", TypeAdapter(model)) for model in dict.fromkeys(models)],
        ref_template="#/components/schemas/{model}",
        schema_generator=Generator,
    )
    return {model: schema for (model, _), schema in found.items()}, named["$defs"]


def _response(status: int, schemas: Mapping[str, JsonSchemaValue]) -> dict[str, object]:
    content = {kind: {"schema": schema} for kind, schema in schemas.items()}
    return {"description": HTTPStatus(status).phrase, "content": content}


def with_responses(description: dict[str, Any], replies: Mapping[str, Reply]) -> dict[str, Any]:
    """`replies` is by operation ID."""
    description = deepcopy(description)
    components = description["components"]["schemas"]
    models = [reply.model for reply in replies.values() if not reply.content_types]
    schemas, named = _schemas([Failure, *models], components)
    components |= named
    failures = {str(status): _response(status, {_JSON: schemas[Failure]}) for status in FAILURES}
    page = {"text/html": {"type": "string"}}
    failures |= {str(status): _response(status, page) for status in TOO_LONG}
    for operations in description["paths"].values():
        for operation in operations.values():
            reply = replies[operation["operationId"]]
            streams = {kind: {"type": "string", "format": "binary"} for kind in reply.content_types}
            success = _response(reply.status, streams or {_JSON: schemas[reply.model]})
            operation["responses"] = {str(reply.status): success} | failures
    return description
