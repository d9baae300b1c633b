"""The REST API, under /api/v1."""

from functools import cache
from typing import Any

from flask import Flask

from webui.api import (
    alerts,
    audit,
    capture,
    chains,
    cluster,
    description,
    drops,
    events,
    forwarding,
    lists,
    metrics,
    retention,
    rules,
    set_files,
    trace,
    users,
)
from webui.api.routing import PREFIX, blueprint, replies, route, spec
from webui.security import needs

__all__ = [
    "alerts",
    "audit",
    "capture",
    "chains",
    "cluster",
    "drops",
    "events",
    "forwarding",
    "lists",
    "register",
    "retention",
    "rules",
    "set_files",
    "trace",
    "users",
]


@cache
def _description() -> dict[str, Any]:
    return description.with_responses(spec.spec, replies)


@route("GET", "/openapi.json", "anyone")
def describe() -> dict[str, Any]:
    """This description."""
    return _description()


def register(app: Flask) -> None:
    app.register_blueprint(blueprint, url_prefix=PREFIX)
    app.add_url_rule("/metrics", "metrics", needs("viewer")(lambda: metrics.exposition()))
    spec.app = app
