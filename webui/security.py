"""Log-in, roles, CSRF, rate limits, the audit log and the response headers, for every route."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import flask_login
from flask import Flask, Response, abort, current_app, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from flask.wrappers import Request
from flask_limiter import Limiter
from flask_wtf.csrf import CSRFProtect

from appliance import accounts
from appliance.accounts import Identity, Role
from webui.audit import recording

BODY_MAX, ANONYMOUS_BODY_MAX, UPLOAD_MAX = 8 << 20, 4096, 256 << 20
TOO_LARGE = (
    f"the request is too large. A file may have {UPLOAD_MAX >> 20} MiB, other data "
    f"{BODY_MAX >> 20} MiB, and a log-in {ANONYMOUS_BODY_MAX >> 10} KiB"
)
FAILURES_BY_ADDRESS, FAILURES_BY_NAME = "10 per 5 minutes", "30 per hour"

Access = Role | Literal["anyone"]
_View = TypeVar("_View", bound=Callable[..., Any])

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)

limiter = Limiter(lambda: request.remote_addr or "", storage_uri="memory://")


class User(flask_login.UserMixin):  # type: ignore[misc]
    def __init__(self, identity: Identity, secret: str, by_token: bool = False) -> None:
        self.identity, self.id, self.by_token = identity, secret, by_token


def needs(access: Access) -> Callable[[_View], _View]:
    """A view without this is refused to everyone."""

    def mark(view: _View) -> _View:
        view.access = access  # type: ignore[attr-defined]
        return view

    return mark


def identity() -> Identity | None:
    return getattr(flask_login.current_user, "identity", None)


def user() -> Identity:
    return identity() or abort(401)


def may_reset_until() -> float | None:
    """Until when this session may set its user's password without the old one."""
    return accounts.may_reset_until(flask_login.current_user.id) if identity() else None


def begin_session(name: str, by_link: bool = False) -> Identity:
    label = accounts.BY_LINK if by_link else ""
    secret = accounts.issue("session", name, accounts.SESSION_SECONDS, label=label)
    found = accounts.identify("session", secret) or abort(401)
    flask_login.login_user(User(found, secret))
    return found


def end_session() -> None:
    if not flask_login.current_user.by_token:
        accounts.revoke(flask_login.current_user.id)
    flask_login.logout_user()


def _from_cookie(secret: str) -> User | None:
    found = accounts.identify("session", secret)
    return User(found, secret) if found else None


def _from_header(asked: Request) -> User | None:
    secret = (asked.authorization.token or "") if asked.authorization else ""
    found = accounts.identify("token", secret) if secret else None
    return User(found, secret, by_token=True) if found else None


def _authorise() -> ResponseReturnValue | None:
    if request.endpoint in (None, "static"):
        return None
    view = current_app.view_functions[str(request.endpoint)]
    access, who = getattr(view, "access", None), identity()
    if access != "anyone" and who is None:
        if request.blueprint == "pages":
            return redirect(url_for("pages.login", next=request.full_path.rstrip("?")))
        abort(401, "log in, or send `Authorization: Bearer TOKEN`")
    if who is None:
        request.max_content_length = ANONYMOUS_BODY_MAX
    elif access != "anyone" and (access is None or not who.may(access)):
        abort(403, f"this needs the role {access}, and yours is {who.role}")
    elif getattr(view, "takes_upload", False):
        request.max_content_length = UPLOAD_MAX
    if not getattr(flask_login.current_user, "by_token", False):
        current_app.extensions["csrf"].protect()
    return None


def audit_reading() -> None:
    """Have this request audited, although it changes nothing."""
    g.audited_reading = True


def _audit(response: Response) -> None:
    view = current_app.view_functions.get(str(request.endpoint))
    who = identity()
    name = g.get("audited_as") or (who and who.name)
    only_reads = request.method in ("GET", "HEAD", "OPTIONS") and "audited_reading" not in g
    if not name or only_reads or not getattr(view, "audited", 0):
        return
    recording.record(name, response)


def _finish(response: Response) -> Response:
    _audit(response)
    response.headers.update(
        {
            "Content-Security-Policy": _POLICY,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "same-origin",
            "Cross-Origin-Opener-Policy": "same-origin",
        }
    )
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def guard(app: Flask) -> None:
    app.config.update(WTF_CSRF_CHECK_DEFAULT=False, WTF_CSRF_TIME_LIMIT=None)
    app.config.update(WTF_CSRF_SSL_STRICT=False, RATELIMIT_HEADERS_ENABLED=True)
    CSRFProtect(app)
    logins = flask_login.LoginManager(app)
    logins.session_protection = None
    logins.user_loader(_from_cookie)
    logins.request_loader(_from_header)
    app.before_request(_authorise)
    app.after_request(_finish)
    limiter.init_app(app)
