"""The REST API, under /api/v1."""

from typing import Any

from flask import Flask

from webui.api import alerts, chains, metrics, rules, users
from webui.api.routing import PREFIX, blueprint, route, spec
from webui.security import needs

__all__ = ["alerts", "chains", "register", "rules", "users"]


@route("GET", "/openapi.json", "anyone")
def describe() -> dict[str, Any]:
    """This description."""
    found: dict[str, Any] = spec.spec
    return found


def register(app: Flask) -> None:
    app.register_blueprint(blueprint, url_prefix=PREFIX)
    app.add_url_rule("/metrics", "metrics", needs("viewer")(lambda: metrics.exposition()))
    spec.app = app
