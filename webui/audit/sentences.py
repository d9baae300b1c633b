"""Puts an entry of the audit log into words. It is done on reading, so old entries get them too."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from flask import Flask
from pydantic_core import from_json
from werkzeug.exceptions import HTTPException

from appliance.accounts import DETAIL_MAX, AuditEntry
from appliance.core.text import first_few, printable
from webui.audit import phrases
from webui.audit.phrases import Phrase, Values

UNKNOWN_USER = "(unknown)"
"""Stands for a name that is nobody's, which may be a password typed in the wrong field."""

Outcome = Literal["done", "started", "failed", "refused"]

_PAST = {"bring": "brought", "give": "gave", "have": "had", "hide": "hid", "let": "let"}
_PAST |= {"make": "made", "put": "put", "read": "read", "reset": "reset", "run": "ran"}
_PAST |= {"send": "sent", "set": "set", "take": "took", "undo": "undid", "write": "wrote"}
_PAST |= {"log": "logged", "stop": "stopped", "drop": "dropped", "keep": "kept", "choose": "chose"}
_REFUSALS = (401, 403, 429)
_REASONS = {
    401: "wrong name, password or link",
    403: "it was not allowed",
    404: "it was not found",
    409: "it did not fit the state at that time",
    413: "the request was too large",
    429: "there had been too many wrong passwords",
    500: "Tandem had an internal error",
    503: "the controller did not answer",
}
"""For the entries that were stored without their own."""

_BY_OPERATION = {
    operation: (kind, phrase)
    for kind, known in phrases.BY_KIND.items()
    for operation, phrase in known.items()
}
_PARTS = re.compile(r"\[([^\]]*)\]|([^\[]+)")
_KEY = re.compile(r"\{(\w+)\}")


class Wording(NamedTuple):
    kind: str
    outcome: Outcome
    sentence: str
    reason: str


class _Action(NamedTuple):
    kind: str
    phrase: Phrase
    values: Values


def _past(phrase: str) -> str:
    """Of the verb that it begins with, or the two of `load and apply`."""

    def of_verb(verb: str) -> str:
        return _PAST.get(verb) or re.sub("(?<![aeiou])y$", "i", verb).removesuffix("e") + "ed"

    phrase = re.sub(r"^(\w+ and )(\w+)", lambda found: found[1] + of_verb(found[2]), phrase)
    return re.sub(r"^\w+", lambda found: of_verb(found[0]), phrase)


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key} to {each or 'its default'}" for key, each in value.items()]
    if isinstance(value, list):
        return first_few(value, 3)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _filled(phrase: str, values: Values) -> str:
    parts = []
    for optional, required in _PARTS.findall(phrase):
        if required or all(values.get(key) not in (None, "") for key in _KEY.findall(optional)):
            parts.append(_KEY.sub(lambda key: _text(values.get(key[1], "")), optional or required))
    return "".join(parts)


def _request_of(detail: str) -> dict[str, Any]:
    """Of one that was cut off, the keys that are whole."""
    try:
        found: dict[str, Any] = from_json(detail or "{}", allow_partial=True)
    except ValueError:
        return {}
    if is_cut_off := bool(found) and len(detail) >= DETAIL_MAX:
        found.popitem()
    counts = {f"{key}_count": len(each) for key, each in found.items() if isinstance(each, list)}
    return found | counts | {"is_cut_off": is_cut_off}


def _outcome(status: int, facts: Mapping[str, Any]) -> Outcome:
    if status >= 400:
        return "refused" if status in _REFUSALS else "failed"
    if status == 202 and facts.get("job") != "done":
        return "failed" if "job" in facts else "started"
    return "done"


def _of_command(action: str) -> _Action:
    words = action.split()
    if known := phrases.COMMANDS.get(" ".join(words[1:3])):
        return _Action(*known, {str(place): word for place, word in enumerate(words[3:])})
    return _Action("other", "run {command}", {"command": action})


class Narrator:
    """Knows an application's routes. One without a phrase is told by its docstring."""

    def __init__(self, app: Flask) -> None:
        self._views, self._routes = app.view_functions, app.url_map.bind("")
        self._action = lru_cache(maxsize=4096)(self._look_up)
        self._wording = lru_cache(maxsize=4096)(self._word)

    def _look_up(self, action: str) -> _Action:
        method, _, path = action.partition(" ")
        if method == "tandem":
            return _of_command(action)
        kind = phrases.KINDS_BY_PATH.get(path.lstrip("/").partition("/")[0], "other")
        try:
            endpoint, parts = self._routes.match(f"/api/v1{path}", method)
        except HTTPException:
            return _Action(kind, "send the request {request}", {"request": action})
        if known := _BY_OPERATION.get(endpoint.removeprefix("api.")):
            return _Action(*known, parts)
        told = " ".join((self._views[endpoint].__doc__ or "").split())
        first = re.split(r"[.:\[]", told)[0]
        if not first or first.split()[0] in ("A", "An", "The", "What", "Which", "How", "Each"):
            return _Action(kind, "send the request {request}", {"request": action})
        subject = {"subject": ", ".join(map(str, parts.values()))}
        return _Action(kind, first[0].lower() + first[1:] + "[ ({subject})]", subject)

    def _word(self, action: str, status: int, detail: str, stored_facts: str) -> Wording:
        kind, phrase, parts = self._action(action)
        facts = json.loads(stored_facts)
        values = {"version": facts.get("result_version")} | _request_of(detail) | facts | {**parts}
        text = _filled(phrase if isinstance(phrase, str) else phrase(values), values)
        outcome = _outcome(status, facts)
        if outcome == "done":
            was_so = facts.get("result_changed") is False and not phrases.is_set(values, "dry_run")
            return Wording(kind, outcome, _past(text), "nothing changed" if was_so else "")
        if outcome == "started":
            return Wording(kind, outcome, f"began to {text}", "")
        reason = facts.get("reason") or _REASONS.get(status, "the request was not valid")
        opening = "was not allowed to" if status == 403 else "failed to"
        return Wording(kind, outcome, f"{opening} {text}", reason)

    def tell(self, entry: AuditEntry) -> Wording:
        found = self._wording(entry.action, entry.status, entry.detail, entry.facts)
        who = "Someone with an unknown name" if entry.user == UNKNOWN_USER else entry.user
        return found._replace(sentence=printable(f"{who} {found.sentence}"))
