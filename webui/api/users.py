"""Sessions, users and tokens."""

from typing import Any

from flask import Response, abort, g, request
from flask_login import current_user
from flask_wtf.csrf import generate_csrf
from pydantic import Field
from werkzeug.exceptions import Forbidden

from appliance import accounts
from appliance.accounts import Identity, Role, Token, User
from appliance.core.models import Model
from webui import security
from webui.api.routing import Body, Empty, bounded, route
from webui.audit import recording
from webui.audit.sentences import UNKNOWN_USER
from webui.security import limiter


class Credentials(Body):
    """A name and a password, or a one-time link's secret."""

    name: str = Field(default="", max_length=64)
    password: str = Field(default="", max_length=accounts.PASSWORD_MAX)
    link: str = Field(default="", max_length=100)


class NewPassword(Body):
    old_password: str = Field(default="", max_length=accounts.PASSWORD_MAX)
    password: str


class NewUser(Body):
    name: str
    role: Role
    password: str


class UserChange(Body):
    role: Role | None = None
    password: str | None = None
    old_role: Role | None = Field(default=None, description="Fail with 409 unless they have it.")


class NewToken(Body):
    label: str = Field(min_length=1, max_length=100)
    role: Role = Field(default="viewer", description="It never has more than its user's.")
    days: int | None = Field(default=None, ge=1, le=3650)


class Session(Model):
    user: Identity | None
    csrf: str
    may_reset_until: float | None = Field(
        description="After a log-in by a link: until when a new password needs no old one."
    )


class Tokens(Model):
    tokens: list[Token]


class IssuedToken(Model):
    token: str


class Users(Model):
    users: list[User]


class WrongPassword(Forbidden):
    description = "your present password is wrong"
    field = "old_password"


def _failed(response: Response) -> bool:
    return bool(g.get("wrong_password"))


def _name_tried() -> str:
    body = request.get_json(silent=True) if request.endpoint == "api.log_in" else None
    if isinstance(body, dict) and body.get("name"):
        return str(body["name"]).lower()[:64]
    return who.name.lower() if (who := security.identity()) else f"@{request.remote_addr}"


def _limited(view: Any) -> Any:
    for limit, key in (
        (security.FAILURES_BY_ADDRESS, None),
        (security.FAILURES_BY_NAME, _name_tried),
    ):
        view = limiter.shared_limit(
            limit,
            limit,
            key_func=key,
            deduct_when=_failed,
            error_message="there have been too many wrong passwords. Try again later",
        )(view)
    return view


def _not_by_token() -> None:
    if current_user.by_token:
        abort(403, "a token cannot do this. Log in")


@route("GET", "/session", "anyone")
def session() -> Session:
    """Who you are, and the X-CSRFToken header that a browser must send with each change."""
    until = security.may_reset_until()
    return Session(user=security.identity(), csrf=generate_csrf(), may_reset_until=until)


@route("POST", "/session", "anyone")
@_limited
def log_in(json: Credentials) -> Identity:
    """Log a browser in. Programs send a token instead."""
    linked = accounts.identify("link", json.link) if json.link else None
    name = linked.name if linked else json.name
    # A name that is no user's may be a password, typed in the wrong field.
    g.audit_detail = {}
    g.audited_as = accounts.spelling(name) or UNKNOWN_USER
    if json.link:
        recording.note(by_link=True)
    if not (accounts.revoke(json.link) if linked else accounts.verify(name, json.password)):
        g.wrong_password = True
        abort(401, "this link is used or expired" if json.link else "wrong name or password")
    return security.begin_session(name, by_link=bool(linked))


@route("DELETE", "/session", "viewer")
def log_out() -> Empty:
    """Log out."""
    g.audited_as = security.user().name
    security.end_session()
    return Empty()


@route("PUT", "/account/password", "viewer")
@_limited
def change_password(json: NewPassword) -> Identity:
    """Change your password, and end your other sessions.

    For 15 minutes after a log-in by a one-time link, that session needs no `old_password`.
    """
    _not_by_token()
    who = security.user()
    if who.has_password and security.may_reset_until():
        recording.note(by_link=True)
    elif who.has_password and not accounts.verify(who.name, json.old_password):
        g.wrong_password = True
        raise WrongPassword
    accounts.set_password(who.name, json.password)
    return security.begin_session(who.name)


@route("GET", "/account/tokens", "viewer")
def list_tokens() -> Tokens:
    """Your API tokens."""
    return Tokens(tokens=accounts.tokens(security.user().name))


@route("POST", "/account/tokens", "viewer")
def add_token(json: NewToken) -> IssuedToken:
    """Make a token. It is shown only this once."""
    _not_by_token()
    who, seconds = security.user(), json.days and json.days * 86400
    if not who.may(json.role):
        abort(403, f"your own role is only {who.role}")
    return IssuedToken(token=accounts.issue("token", who.name, seconds, json.role, json.label))


@route("DELETE", "/account/tokens/<int:number>", "viewer")
def revoke_token(number: int) -> Empty:
    """Revoke one of your tokens."""
    recording.note(label=accounts.revoke_token(security.user().name, bounded(number)))
    return Empty()


@route("GET", "/users", "admin")
def list_users() -> Users:
    """All users."""
    return Users(users=accounts.users())


@route("POST", "/users", "admin")
def add_user(json: NewUser) -> Empty:
    """Add a user."""
    accounts.add(json.name, json.role, json.password)
    return Empty()


@route("PATCH", "/users/<name>", "admin")
def change_user(name: str, json: UserChange) -> Empty:
    """Change a user's role or password."""
    recording.note(new_password=json.password is not None)
    accounts.change(name, json.role, json.password, json.old_role)
    return Empty()


@route("DELETE", "/users/<name>", "admin")
def remove_user(name: str) -> Empty:
    """Remove a user, with their sessions and tokens."""
    accounts.remove(name)
    return Empty()
