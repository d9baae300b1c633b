"""Who may do what."""

import re

import pytest

from appliance import accounts
from served import PASSWORD
from webui import security
from webui.app import create_app

PUBLIC = {"GET /login", "GET /chart.js", "GET /static/x", "GET /api/v1/openapi.json"}
PUBLIC |= {"GET /api/v1/session", "POST /api/v1/session"}
FOR_ADMINS = re.compile(r"\w+ (/api/v1)?/(users|audit|settings)|POST .*/(feeds|file)$")
WHOLE_CONNECTIONS = re.compile(r"GET .*/connection.*/pcap")
TRACES = re.compile(r"GET .*/traces/")
HARMLESS = re.compile(r"GET (?!/compose$)|\w+ /api/v1/(account|composer|session)")


@pytest.fixture
def app(own_state):
    made = create_app()
    security.limiter.reset()
    for role in accounts.ROLES:
        accounts.add(role, role)
    return made


def browser(app, name=None, **credentials):
    """Without credentials, it logs in by a link."""
    client = app.test_client()
    client.csrf = {"X-CSRFToken": client.get("/api/v1/session").json["csrf"]}
    if name:
        given = credentials or {"link": accounts.issue("link", name, 60)}
        client.reply = client.post(
            "/api/v1/session", json={"name": name} | given, headers=client.csrf
        )
    return client


def bearer(name, role=None, seconds=None):
    return {"Authorization": f"Bearer {accounts.issue('token', name, seconds, role)}"}


def routes(app):
    for rule in app.url_map.iter_rules():
        path = re.sub("<.*?>", "x", re.sub("<int:.*?>", "1", rule.rule))
        yield from ((method, path) for method in sorted(rule.methods - {"HEAD", "OPTIONS"}))


def least_role(route):
    if route in PUBLIC:
        return None
    if WHOLE_CONNECTIONS.match(route) or TRACES.match(route):
        return "operator"
    return "admin" if FOR_ADMINS.match(route) else "viewer" if HARMLESS.match(route) else "operator"


@pytest.mark.parametrize("role", [None, *accounts.ROLES])
def test_every_route_for_each_role(app, role):
    order = [None, *accounts.ROLES]
    assert len(list(routes(app))) > 70
    for method, path in routes(app):
        client = browser(app, role)
        reply = client.open(path, method=method, headers=client.csrf)
        route = f"{method} {path}"
        refused = order.index(role) < order.index(least_role(route))
        assert (reply.status_code in ((403,) if role else (401, 302))) == refused, route
        assert reply.status_code != 500, route
        assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
        if role and not refused and method != "GET":
            assert "CSRF" in browser(app, role).open(path, method=method).json["error"], route


def test_the_description_has_every_route(app):
    paths = app.test_client().get("/api/v1/openapi.json").json["paths"]
    described = {
        (method.upper(), re.sub("{.*?}", "x", path)) for path in paths for method in paths[path]
    }
    assert described == {(m, p.replace("/1", "/x")) for m, p in routes(app) if p.startswith("/api")}


def test_a_token_needs_no_csrf_and_has_no_more_than_its_user(app):
    def status(headers):
        return (
            app.test_client().put("/api/v1/settings/alerts", json={}, headers=headers).status_code
        )

    full = bearer("admin")
    assert (status(full), status(bearer("admin", "viewer"))) == (200, 403)
    assert (status(bearer("admin", seconds=-1)), status({"Authorization": "Bearer x"})) == (
        401,
        401,
    )
    made = app.test_client().post("/api/v1/account/tokens", json={"label": "a"}, headers=full)
    assert made.status_code == 403
    accounts.set_role("operator", "admin")
    accounts.set_role("admin", "operator")
    assert status(full) == 403


def test_sessions_end(app):
    first, second = browser(app, "viewer"), browser(app, "viewer")
    first.put("/api/v1/account/password", json={"password": PASSWORD}, headers=first.csrf)
    assert [each.get("/api/v1/alerts").status_code for each in (first, second)] == [200, 401]
    cookie = first.get_cookie("tandem")
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    first.delete("/api/v1/session", headers=first.csrf)
    first.set_cookie("tandem", cookie.value)
    assert first.get("/api/v1/alerts").status_code == 401


def test_wrong_passwords_are_limited_and_audited_and_none_is_stored(app, own_state):
    accounts.set_password("viewer", PASSWORD)
    assert browser(app, "admin", password="").reply.status_code == 401
    assert browser(app, "viewer", password=PASSWORD).reply.status_code == 200
    found = [browser(app, PASSWORD, password="no").reply.status_code for _ in range(10)]
    assert found == [*[401] * 9, 429]
    assert browser(app, "viewer", password=PASSWORD).reply.status_code == 429
    entries = [(each.user, each.status) for each in reversed(accounts.audit(None, 100))]
    assert entries[:3] == [("admin", 401), ("viewer", 200), ("(unknown)", 401)]
    files = [each for each in own_state.rglob("*") if each.is_file()]
    assert not any(PASSWORD.encode() in each.read_bytes() for each in files)


def test_the_last_admin_stays_and_bodies_are_bounded(app):
    client, admin = app.test_client(), bearer("admin")
    assert "only admin" in client.delete("/api/v1/users/admin", headers=admin).json["error"]
    for body, status in ((b" " * (9 << 20), 413), (b"[" * 100_000, 400), (b"[]", 422)):
        reply = client.post(
            "/api/v1/users", data=body, content_type="application/json", headers=admin
        )
        assert reply.status_code == status
