"""No route ignores a parameter, and no refusal is in a validator's words."""

import io
import re
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, IPvAnyAddress, ValidationError

from appliance import accounts
from appliance.core import complaints, rpc, yaml_files
from webui.app import create_app


@pytest.fixture
def client(own_state):
    made = create_app().test_client()
    accounts.add("ada", "admin")
    made.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {accounts.issue('token', 'ada', None)}"
    return made


def test_every_route_refuses_an_unknown_parameter(client):
    operations = [
        (method, re.sub("{.*?}", "1", path), next(iter(body.get("content", [])), None))
        for path, methods in client.get("/api/v1/openapi.json").json["paths"].items()
        for method, operation in methods.items()
        for body in [operation.get("requestBody", {})]
    ]
    assert len(operations) > 80
    for method, path, kind in operations:
        reply = client.open(f"{path}?colour=red", method=method, content_type=kind)
        assert reply.status_code == 422, (method, path)
        assert reply.json["error"].startswith("colour: there is no such parameter. ")


def test_a_misspelt_parameter_is_told_the_right_one(client):
    assert client.get("/api/v1/alerts?severty=1").json["error"].endswith("Did you mean severity?")


def test_a_parameter_that_is_given_twice_is_refused(client):
    reply = client.get("/api/v1/alerts?limit=1&limit=2")
    assert reply.json == {"error": "limit: give it once", "field": "limit"}


def test_an_upload_refuses_an_unknown_field(client):
    form = {"file": (io.BytesIO(b""), "a.rules"), "colour": "red"}
    reply = client.post("/api/v1/rule-sets/mine/try", data=form)
    assert reply.json["error"].startswith("colour: there is no such parameter")


@pytest.mark.parametrize(
    ("query", "field", "said"),
    [
        ("limit=x", "limit", "it must be a whole number"),
        ("limit=501", "limit", "it must be at most 500"),
        ("before=x", "before", "use the `next` of the page before"),
    ],
)
def test_a_refusal_names_its_field(client, query, field, said):
    reply = client.get(f"/api/v1/alerts?{query}")
    assert reply.json == {"error": f"{field}: {said}", "field": field}


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        (Annotated[float, Field(gt=0)], 0, "it must be more than 0"),
        (Annotated[int, Field(le=2_000_000)], 1 << 30, "it must be at most 2,000,000"),
        (Annotated[str, Field(min_length=1)], "", "it must not be empty"),
        (Annotated[str, Field(max_length=3)], "four", "it may have at most 3 characters"),
        (
            Annotated[list[int], Field(max_length=2)],
            [1] * 3,
            "it may have at most 2 items, and has 3",
        ),
        (Annotated[str, Field(pattern="^a$")], "b", "it is not written in the right form"),
        (Literal["a", "b"], "c", "it must be 'a' or 'b'"),
        (bool, "maybe", "it must be true or false"),
        (list[int], 1, "it must be a list"),
        (IPvAnyAddress, "x", "it must be an IP address"),
    ],
)
def test_complaints_are_plain(kind, value, said):
    class Form(BaseModel):
        entry: kind

    with pytest.raises(ValidationError) as caught:
        Form(entry=value)
    assert complaints.first_fault(caught.value) == ("entry", said)


@pytest.mark.parametrize("path", ["rule-sets/mine/try", "rule-sets/mine/cost", "lists/bad/try"])
def test_only_a_chains_trial_takes_a_draft(client, path):
    form = {"file": (io.BytesIO(b""), "a.pcap"), "yaml": "name: edge"}
    reply = client.post(f"/api/v1/{path}", data=form)
    assert reply.json["error"].startswith("yaml: there is no such parameter")


def test_a_trial_takes_the_largest_draft_that_can_be_saved(client, monkeypatch):
    monkeypatch.delenv(rpc.VARIABLE, raising=False)

    def error(lines):
        form = {"file": (io.BytesIO(b""), "a.pcap"), "yaml": "#\r\n" * lines}
        return client.post("/api/v1/chains/edge/try", data=form).json["error"]

    assert error(yaml_files.SIZE_MAX // 2).startswith("the controller does not answer")
    assert "8 MiB" in error(3 << 20)
