"""The application factory."""

import secrets

from flask import Flask, Response, jsonify, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from appliance.core import files
from appliance.core.errors import BadInputError, ConflictError, NotFoundError, TandemError
from appliance.core.rpc import UnreachableError
from appliance.host import web_user
from webui import api, pages, security

_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    BadInputError: 422,
    UnreachableError: 503,
    TandemError: 409,
}


def _secret_key() -> str:
    path = web_user.folder() / "secret-key"
    if not path.exists():
        files.write(path, secrets.token_hex(32), 0o600)
    return path.read_text()


def _failure(error: Exception) -> ResponseReturnValue:
    headers, field = [], getattr(error, "field", "")
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description
        if status == 413:
            message = security.TOO_LARGE
        headers = [each for each in error.get_headers() if each[0] != "Content-Type"]
    else:
        status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
        message = str(error)
    body: Response | str
    if request.path.startswith(("/api/", "/metrics")):
        body = jsonify(error=message, **({"field": field} if field else {}))
    else:
        body = render_template("error.html", title="Error", status=status, message=message)
    return body, status, headers


def create_app(secure: bool = False) -> Flask:
    web_user.folder().mkdir(parents=True, exist_ok=True)
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY=_secret_key(),
        MAX_CONTENT_LENGTH=security.BODY_MAX,
        MAX_FORM_MEMORY_SIZE=security.BODY_MAX,
        SESSION_COOKIE_NAME="tandem",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=secure,
    )
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.url_map.merge_slashes = False
    security.guard(app)
    app.register_blueprint(pages.blueprint)
    api.register(app)
    for kind in (HTTPException, TandemError):
        app.register_error_handler(kind, _failure)
    return app
