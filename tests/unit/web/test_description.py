"""The API's OpenAPI description."""

from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from appliance import accounts
from appliance.alerts import store
from appliance.core import database
from appliance.daemon.rpc import server
from described import Description
from webui.api import chains, routing
from webui.app import create_app

RELEASED = Path(__file__).parents[1] / "formats/fixtures/api"

# Each holds a document that has a schema of its own: OpenAPI's, JSON Schema's or the chain file's.
FREE_FORM = {"describe", "Composer.schema", "Template.steps"}
FREE_FORM |= {"ChainDetail.document", "Validation.document"}


@pytest.fixture
def client(own_state):
    return create_app().test_client()


@pytest.fixture
def description(client):
    return client.get("/api/v1/openapi.json").json


def each_operation(description):
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path}", operation


def untyped(schema, place, named, seen):
    """The places in a schema that allow anything, or any object."""
    if "$ref" in schema:
        if (name := schema["$ref"].rpartition("/")[2]) not in seen:
            seen.add(name)
            yield from untyped(named[name], name, named, seen)
        return
    parts = [part for key in ("anyOf", "oneOf", "prefixItems") for part in schema.get(key, [])]
    parts += [schema[key] for key in ("items", "additionalProperties") if key in schema]
    parts += schema.get("patternProperties", {}).values()
    parts = [each for each in parts if isinstance(each, dict)]
    is_plain = schema.get("type") in ("string", "integer", "number", "boolean", "null")
    if not (is_plain or parts or "properties" in schema or "enum" in schema):
        yield place
    for part in parts:
        yield from untyped(part, place, named, seen)
    for key, part in schema.get("properties", {}).items():
        yield from untyped(part, f"{place}.{key}", named, seen)


@pytest.mark.parametrize("release", sorted(RELEASED.iterdir()), ids=lambda path: path.name)
def test_released_routes_keep_their_operation_ids_and_statuses(description, release):
    present = {
        f"{route} {operation['operationId']} {min(operation['responses'])}"
        for route, operation in each_operation(description)
    }
    assert set(release.read_text().splitlines()) - present == set()


def test_every_response_has_a_schema(description):
    found, named, seen = set(), description["components"]["schemas"], set()
    for route, operation in each_operation(description):
        for response in operation["responses"].values():
            assert response["content"], route
            for content in response["content"].values():
                found.update(untyped(content["schema"], operation["operationId"], named, seen))
    assert found == FREE_FORM


def test_streams_have_their_content_types(description):
    kinds = {
        operation["operationId"]: list(
            operation["responses"][min(operation["responses"])]["content"]
        )
        for _, operation in each_operation(description)
    }
    assert {name: each for name, each in kinds.items() if each != ["application/json"]} == {
        "export": ["application/x-ndjson", "text/csv"],
        "get_pcap": ["application/vnd.tcpdump.pcap"],
        "get_connection_pcap": ["application/x-pcapng"],
        "get_alert_connection_pcap": ["application/x-pcapng"],
        "exposition": ["text/plain"],
    }


def test_the_result_of_every_job_is_described():
    given = {get_type_hints(each)["return"] for each in server.JOBS.values()}
    jobs = [reply.model for reply in routing.replies.values() if reply.status == 202]
    described = {job.__pydantic_generic_metadata__["args"][0] for job in jobs}
    assert given == described == set(get_args(chains.JobResult))


def test_an_eve_record_goes_out_whole_whatever_it_holds(client, description):
    deep = []
    for _ in range(300):
        deep = [deep]
    rule = {"action": "allowed", "signature_id": 1, "signature": "caf\udce9"}
    record = {"timestamp": "2024-05-01T12:00:00Z", "chain": "edge", "alert": rule}
    record |= {"\udce9": deep, "nothing": None}
    with store.connect() as db, database.transaction(db):
        store.add(db, [record])
    accounts.add("someone", "viewer")
    token = {"Authorization": f"Bearer {accounts.issue('token', 'someone', None)}"}
    stored = record | {"id": 1, "acknowledged": False}
    page = {"alerts": [stored], "next": None, "bounds": {"up_to": "1"}}
    assert client.get("/api/v1/alerts", headers=token).json == page
    assert client.get("/api/v1/alerts/1", headers=token).json.items() > stored.items()


def test_a_response_that_lacks_a_key_does_not_fit(description):
    check = Description(description).check
    check("GET", "/api/v1/users", 200, {"users": []})
    with pytest.raises(ValueError, match='"role" is a required property'):
        check("GET", "/api/v1/users", 200, {"users": [{"name": "someone"}]})
