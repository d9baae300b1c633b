"""One decorator gives a route its role, its validation and its place in the OpenAPI description."""

from collections.abc import Callable
from functools import wraps
from typing import IO, Annotated, Any, TypeVar, get_type_hints

from flask import Blueprint, Response, abort, g, request
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from spectree import SpecTree
from spectree.model_adapter.pydantic_adapter import BaseFile

from appliance.core import release
from appliance.core.complaints import refusal
from appliance.core.errors import BadInputError
from appliance.core.models import Model, to_json
from appliance.core.rpc import Client, Job
from webui import security
from webui.api import parameters
from webui.api.description import Reply
from webui.security import Access

PREFIX = "/api/v1"

Number = Annotated[int, Field(ge=0, lt=1 << 53)]
_View = TypeVar("_View", bound=Callable[..., Any])


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Upload(BaseModel):
    file: BaseFile


class Empty(Model):
    """It is done, and there is nothing to tell."""


def _refuse(_request: Any, _response: Any, error: Exception | None, *_rest: Any) -> None:
    if isinstance(error, ValidationError):
        raise refusal(error, "the body" if request.is_json else "")
    if body := request.context.json:  # type: ignore[attr-defined]
        g.audit_detail = body.model_dump(exclude_unset=True)


blueprint = Blueprint("api", __name__)
replies: dict[str, Reply] = {}
"""By operation ID."""
spec = SpecTree(
    "flask",
    before=_refuse,
    naming_strategy=lambda model: model.__name__,
    nested_naming_strategy=lambda _parent, child: child,
    title="Tandem",
    version=release.version(),
    mode="strict",
    annotations=True,
    security_schemes=[{"name": "token", "data": {"type": "http", "scheme": "bearer"}}],
)


def route(
    method: str,
    path: str,
    access: Access,
    *,
    job: bool = False,
    audited: bool = True,
    streams: tuple[str, ...] = (),
) -> Callable[[_View], _View]:
    """The view's `query`, `json` and `form` arguments are checked against their annotations.

    Its return annotation describes its response. That of a `job` is `Job[its result]`. A view that
    `streams` one of these content types returns a Response.
    """

    def add(view: _View) -> _View:
        wanted = {"json": "application/json", "form": "multipart/form-data"}
        kind = next((wanted[each] for each in view.__annotations__ if each in wanted), None)
        if access != "anyone":
            view.__doc__ = f"{view.__doc__}\n\nNeeds the role {access}."
        hints = get_type_hints(view)
        reply = Reply(202 if job else 200, hints["return"], streams)
        replies[view.__name__] = reply

        @wraps(view)
        def described(**given: Any) -> Any:
            result = view(**given)
            if streams:
                g.stream, result = result, {}  # or spectree would read it into memory
            return Response(to_json(result), reply.status, mimetype="application/json")

        validated = spec.validate(
            tags=[view.__module__.rpartition(".")[2]],
            security={} if access == "anyone" else {"token": []},
            operation_id=view.__name__,
        )(described)

        @wraps(validated)
        def checked(**parts: Any) -> Any:
            if kind and request.mimetype != kind:
                abort(415, f"send the body as {kind}")
            parameters.check(request.args, hints.get("query"))
            if kind == wanted["form"]:
                parameters.check(request.form, hints["form"])
                parameters.check(request.files, hints["form"])
            if kind == wanted["json"]:
                try:
                    request.get_json()
                except RecursionError:
                    abort(400, "the body is nested too deeply")
            response = validated(**parts)
            return g.stream if streams else response

        vars(checked).update(audited=audited, takes_upload=kind == wanted["form"])
        blueprint.add_url_rule(
            path, view.__name__, security.needs(access)(checked), methods=[method]
        )
        return view

    return add


def controller() -> Client:
    return Client(security.user().name)


def ask(operation: str, /, **arguments: Any) -> Any:
    return controller().call(operation, **arguments)


def start_job(operation: str, /, **arguments: Any) -> Job[Any]:
    return Job.model_validate(ask(operation, **arguments))


def hand_over(operation: str, /, **arguments: Any) -> Job[Any]:
    """Starts a job on the request's file."""
    if "file" not in request.files:
        raise BadInputError("file: it is required", field="file")
    stream: IO[bytes] = request.files["file"].stream
    stream.fileno()  # a small one is in memory until now
    stream.flush()
    return Job.model_validate(controller().upload(operation, stream, **arguments))


def file_name() -> str:
    found = request.files.get("file")
    return ((found and found.filename) or "upload").replace("\\", "/").rpartition("/")[2][-100:]


def bounded(number: int) -> int:
    return number if number < 1 << 53 else abort(404)
