"""Lists in JSON: one document, or a record on each line."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from appliance.core.errors import BadInputError
from appliance.lists import columns, entries, faults, lines
from appliance.lists.columns import Column
from appliance.lists.tally import Tally, Why

_START = re.compile(r'\{\s*("|\}|$)|\[\s*(["{\[\]]|$|[0-9]+\s*[,\]])')
_KEYS_MAX = 1000
_BARE = "value"  # the column of values that have no key
_KEYS = "key"  # the column of keys that are themselves entries
_REMARKS = "details"  # and that of their values

_Records = Callable[[], Iterator[tuple[int, object]]]


def is_json(first_line: str) -> bool:
    return bool(_START.match(first_line))


def _is_entry(key: str) -> bool:
    marked = "." in key or ":" in key or len(key) >= 32
    return marked and not columns.is_dotted_heading(key) and bool(entries.kind_of(key))


@lru_cache(maxsize=256)
def _are_entries(keys: tuple[str, ...]) -> bool:
    return sum(map(_is_entry, keys)) * 2 > len(keys)


def _cells(value: object, key: str = _BARE) -> Iterator[tuple[str, str]]:
    """Each string and whole number at any depth, with the nearest key."""
    if isinstance(value, str):
        yield key, value.strip()
    elif isinstance(value, dict):
        keyed_by_entries = _are_entries(tuple(islice(value, 20)))
        for name, inner in value.items():
            # What is under `whitelist` or `reference` is no entry, whatever its own key.
            outer = f"{key}." if columns.is_aside(key) else ""
            if keyed_by_entries:
                yield outer + _KEYS, name
                name = _REMARKS
            yield from _cells(inner, key if name.isdigit() else outer + name)
    elif isinstance(value, list):
        for inner in value:
            yield from _cells(inner, key)
    elif type(value) is int:
        yield key, str(value)


def _refuse_an_error(label: str, document: object) -> None:
    if not isinstance(document, dict):
        return
    flat = not any(isinstance(value, list | dict) and value for value in document.values())
    said = document.get("error") or document.get("errors")
    if document.get("success") is False or document.get("query_status", "ok") != "ok":
        said = said or document.get("query_status") or document.get("message") or "no success"
    if flat and re.fullmatch(r"[45][0-9][0-9]|error|fail(ed|ure)?", str(document.get("status"))):
        said = said or document.get("message") or document["status"]
    if said := said or (flat and (document.get("message") or document.get("detail"))):
        raise faults.not_a_list(label, f"a server's error message ({entries.shown(str(said))})")


def _records_on_lines(tally: Tally, text: str, report: bool) -> Iterator[tuple[int, object]]:
    """Spamhaus ends with a record of metadata, which says how many others there are."""
    count = 0
    for number, line in lines.numbered(text):
        if not (line := line.strip()) or line.startswith(lines.COMMENT):
            continue
        count += 1
        try:
            record = json.loads(line)
        except ValueError:
            if report:
                tally.skip(number, line, Why.UNREADABLE, "is not JSON")
            continue
        if not isinstance(record, dict) or record.get("type") != "metadata":
            yield number, record
        elif count > 1 and isinstance(said := record.get("records"), int) and said >= count:
            sign = f"it should have {said:,} records, but has {count - 1:,}"
            raise faults.cut_short(tally.place(number), sign)


def _survey(records: _Records) -> list[Column]:
    found: dict[str, Column] = {}
    for _, record in records():
        for key, value in _cells(record):
            if key not in found and len(found) < _KEYS_MAX:
                found[key] = Column(key)
            column = found.get(key)
            if column and len(column.values) < columns.SAMPLE_SIZE and value not in columns.BLANKS:
                column.values.append(value)
    return list(found.values())


def _take(tally: Tally, records: _Records, found: list[Column], column: str | None) -> str:
    choice = columns.choose(tally, found, column)
    chosen = columns.describe(tally, choice, found)
    keys = {column.name for column in choice.columns}
    partner = choice.partner.name if choice.partner else None
    for number, record in records():
        halves: dict[str, str] = {}
        for key, value in _cells(record):
            if partner is None:
                if key in keys and value not in columns.BLANKS:
                    tally.add(number, value)
            elif key in keys or key == partner:
                if key in halves:
                    tally.skip(number, halves[key], Why.UNREADABLE, "is half of an entry")
                halves[key] = value
                if len(halves) == 2:
                    end = halves.pop(partner)
                    tally.add(number, f"{halves.popitem()[1]}{choice.joint}{end}")
        for half in halves.values():
            tally.skip(number, half, Why.UNREADABLE, "is half of an entry")
    return chosen


def _read(tally: Tally, text: str, column: str | None) -> str:
    start = re.search(r"^[^\S\n]*[\[{]", text, re.MULTILINE)
    assert start
    try:
        document, end = json.JSONDecoder().raw_decode(text, start.end() - 1)
    except json.JSONDecodeError as error:
        if not re.search(r"[\]}]", text[error.pos :]) or error.msg.startswith("Unterminated"):
            raise faults.cut_short(tally.place(error.lineno), "the JSON does not end") from None
        raise BadInputError(
            f"{tally.place(error.lineno)}: this is not valid JSON ({error.msg})", "Correct it"
        ) from None
    alone = not text[end:].strip()
    if alone and not (isinstance(document, dict) and document.get("type") == "metadata"):
        _refuse_an_error(tally.label, document)
        if not (found := _survey(lambda: iter([(0, document)]))):
            return "JSON"
        return f"JSON, key {_take(tally, lambda: iter([(0, document)]), found, column)}"
    if "\n" in text[start.end() : end]:
        line = text.count("\n", 0, end) + 1
        raise BadInputError(f"{tally.place(line)}: text follows the end of the JSON", "Remove it")
    if not (found := _survey(lambda: _records_on_lines(tally, text, False))):
        return "JSON lines"
    chosen = _take(tally, lambda: _records_on_lines(tally, text, True), found, column)
    if tally.last_unreadable == text.rstrip().count("\n") + 1:
        raise faults.cut_short(tally.place(tally.last_unreadable), "the last record cannot be read")
    return f"JSON lines, key {chosen}"


def read(tally: Tally, text: str, column: str | None) -> str:
    """Gives the name of the form."""
    try:
        return _read(tally, text, column)
    except (RecursionError, ValueError):  # the latter from a number of thousands of digits
        raise faults.not_a_list(
            tally.label, "JSON that is too deeply nested or too irregular to read"
        ) from None
