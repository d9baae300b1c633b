"""Writes a request's entry in the audit log, and later how its job ended."""

import json
import logging
import threading
import time
from collections.abc import Mapping
from typing import Any

from flask import Response, g, request

from appliance import accounts
from appliance.core.complaints import without_values
from appliance.core.errors import TandemError
from appliance.core.rpc import Client
from appliance.core.text import first_few

JOB_POLL_SECONDS = 0.5

_UNAUDITED = {"password", "old_password", "link", "url", "token", "yaml", "document", "rules"}
_UNAUDITED |= {"ca", "client_certificate", "client_key"}
_SECRET = ("password", "old_password", "link", "token", "client_key")
_RESULTS = ("version", "changed")
"""The keys of a reply that a sentence may need."""
_FORM_FIELDS = ("dry_run", "applies")
_TEXT_MAX = 300
_ITEMS_NAMED = 3

_log = logging.getLogger(__name__)


def note(**facts: object) -> None:
    """Keeps something for this request's sentence that neither it nor its reply says."""
    g.audit_facts = g.get("audit_facts", {}) | facts


def _of_request(detail: Mapping[str, Any]) -> dict[str, object]:
    """A long request is cut off in the entry's detail, so lists are counted here, and numbers and
    flags are kept."""
    facts: dict[str, object] = {}
    for key, value in detail.items():
        if isinstance(value, int):
            facts[key] = value
        elif isinstance(value, list):
            facts[f"{key}_count"] = len(value)
            facts[key] = first_few(value, _ITEMS_NAMED)[:_TEXT_MAX]
    # A form that has not been read, as that of a refused upload, is not read for this.
    if "form" in vars(request) and (file := request.files.get("file")):
        facts["file"] = (file.filename or "")[-100:]
        facts |= {key: request.form[key][:10] for key in _FORM_FIELDS if key in request.form}
    return facts


def _of_result(result: object) -> dict[str, object]:
    found = result if isinstance(result, dict) else {}
    return {f"result_{key}": found[key] for key in _RESULTS if isinstance(found.get(key), int)}


def _kept(error: str) -> str:
    return without_values(error)[:_TEXT_MAX]


def _reason(error: str, status: int) -> str:
    """Nothing, if the complaint about a body quotes one of its secrets."""
    body = request.get_json(silent=True) if status == 422 else None
    secrets = [str(body.get(key) or "") for key in _SECRET] if isinstance(body, dict) else []
    return "" if any(each and each[:16] in error for each in secrets) else _kept(error)


def _follow(entry: int, job: Mapping[str, Any]) -> None:
    """If the controller stops first, the entry goes on saying that the job was started."""
    try:
        while job["state"] == "running":
            time.sleep(JOB_POLL_SECONDS)
            job = Client().call("find_job", name=job["id"])
        ending = {"job": job["state"], "reason": _kept(job.get("error") or "")}
        accounts.add_facts(entry, ending | _of_result(job.get("result")))
    except TandemError as error:
        _log.warning("the audit log lacks the end of the job %s: %s", job["operation"], error)


def record(user: str, response: Response) -> None:
    given = g.get("audit_detail", {}) | request.args.to_dict()
    detail = {key: value for key, value in given.items() if key not in _UNAUDITED}
    status = response.status_code
    reply = None if response.is_streamed else response.get_json(silent=True)
    facts = _of_request(detail) | _of_result(reply) | g.get("audit_facts", {})
    if status >= 400 and isinstance(reply, dict):
        facts["reason"] = _reason(str(reply.get("error", "")), status)
    action = f"{request.method} {request.path.removeprefix('/api/v1')}"
    text = json.dumps(detail, default=str) if detail else ""
    entry = accounts.record(user, request.remote_addr or "", action, status, text, facts)
    if status == 202 and isinstance(reply, dict):
        threading.Thread(target=_follow, args=(entry, reply), daemon=True).start()
