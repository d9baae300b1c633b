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


def test_every_spelling_of_a_name_is_one_user(app, monkeypatch):
    accounts.set_password("admin", PASSWORD)
    assert browser(app, "Admin", password=PASSWORD).reply.json["name"] == "admin"
    monkeypatch.setattr(accounts, "verify", lambda *_: False)  # hashing 30 times is slow
    statuses = []
    for number in range(31):
        client = browser(app)
        client.environ_base["REMOTE_ADDR"] = f"127.0.0.{number + 2}"
        given = {"name": ("admin", "ADMIN", "aDmIn")[number % 3], "password": "no"}
        statuses.append(client.post("/api/v1/session", json=given, headers=client.csrf).status_code)
    assert statuses == [*[401] * 30, 429]
    assert {each.user for each in accounts.audit(None, 100)} == {"admin"}


def set_password(client):
    body = {"password": PASSWORD.upper()}
    return client.put("/api/v1/account/password", json=body, headers=client.csrf)


def test_only_the_session_of_a_link_replaces_a_password_and_only_once(app):
    accounts.set_password("viewer", PASSWORD)
    other, linked = browser(app, "viewer", password=PASSWORD), browser(app, "viewer")
    assert set_password(other).json["field"] == "old_password"
    assert [set_password(linked).status_code for _ in range(2)] == [200, 403]
    assert other.get("/api/v1/alerts").status_code == 401
    assert accounts.verify("viewer", PASSWORD.upper())


def test_the_time_to_replace_a_password_ends(app, monkeypatch):
    accounts.set_password("viewer", PASSWORD)
    linked = browser(app, "viewer")
    assert linked.get("/api/v1/session").json["may_reset_until"]
    monkeypatch.setattr(accounts, "RESET_SECONDS", 0)
    assert set_password(linked).status_code == 403


def test_a_change_to_a_user_is_whole_and_not_stale(app):
    def change(name, **body):
        reply = app.test_client().patch(f"/api/v1/users/{name}", json=body, headers=bearer("admin"))
        return reply.status_code

    before = accounts.users()
    assert change("admin", role="viewer", password=PASSWORD) == 409
    assert change("viewer", role="admin", old_role="operator") == 409
    assert accounts.users() == before
