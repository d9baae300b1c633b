"""Each page is a frame and one script, which gets all that it shows from the API."""

from collections.abc import Callable
from pathlib import Path

from flask import Blueprint, Response, render_template, send_file

from appliance.cluster import identity
from webui import security
from webui.security import Access, needs

CHARTS = Path("/usr/share/javascript/chart.js/chart.min.js")

blueprint = Blueprint("pages", __name__)

PAGES: list[tuple[str, str, str, Access]] = [
    ("/", "overview", "Overview", "viewer"),
    ("/chains", "chains", "Chains", "viewer"),
    ("/compose", "composer", "Chains", "operator"),
    ("/chains/<name>", "composer", "Chains", "viewer"),
    ("/rules", "rule-sets", "Rules", "viewer"),
    ("/rules/<name>", "rule-set", "Rules", "viewer"),
    ("/lists", "lists", "Lists", "viewer"),
    ("/lists/<name>", "list", "Lists", "viewer"),
    ("/alerts", "alerts", "Alerts", "viewer"),
    ("/alerts/<int:name>", "alert", "Alerts", "viewer"),
    ("/events", "events", "Events", "viewer"),
    ("/connections/<chain>/<int:name>", "connection", "Events", "viewer"),
    ("/hosts/<name>", "host", "Events", "viewer"),
    ("/flows", "flows", "Flows", "viewer"),
    ("/trace", "trace", "Trace", "viewer"),
    ("/cluster", "cluster", "Cluster", "viewer"),
    ("/account", "account", "Account", "viewer"),
    ("/settings", "settings", "Settings", "admin"),
    ("/audit", "audit", "Audit", "admin"),
]


def _page(script: str, title: str) -> Callable[..., str]:
    def view(name: str = "", chain: str = "") -> str:
        subject = f"{chain}/{name}" if chain else name
        return render_template("page.html", script=script, title=title, subject=subject)

    return view


for _number, (_path, _script, _title, _access) in enumerate(PAGES):
    blueprint.add_url_rule(_path, f"page{_number}", needs(_access)(_page(_script, _title)))


@blueprint.app_context_processor
def _who() -> dict[str, object]:
    return {"who": security.identity(), "member": identity.public_name()}


@blueprint.get("/login")
@needs("anyone")
def login() -> str:
    return render_template("login.html", title="Log in")


@blueprint.get("/chart.js")
@needs("anyone")
def charts() -> Response:
    return send_file(CHARTS, max_age=86400)
