"""Reads a list in whichever form it was published. See docs/reference/list-formats.md."""

import re
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from appliance.core import archives
from appliance.core import text as user_text
from appliance.core.errors import BadInputError
from appliance.lists import columns, faults, json_lists, lines, tables, zones
from appliance.lists.entries import MANY, shown
from appliance.lists.kinds import ENTRIES_MAX, Kind
from appliance.lists.tally import STRICT_ENTRIES_MAX, Reading, Tally, too_many

SIZE_MAX = 256 << 20
FILES_MAX = 100
LINES_MAX = 20_000_000

_NOT_A_LIST = re.compile(
    r"(readme|licen[cs]e|copying|changelog|usage|(md5|sha[0-9]+)sums?)(\.\w+)?"
    r"|.*(whitelist|allowlist).*|.*\.(asc|sig|md|html|pdf)",
    re.IGNORECASE,
)
_HTTP_ERROR = re.compile(
    "|".join(rf"{status.value}\W+{status.phrase}" for status in HTTPStatus if status >= 400)
    + r"|[^#;]*(too many requests|rate.limit(ed| exceeded)|access denied)",
    re.IGNORECASE,
)
_DECLARED = re.compile(
    r"\W+(?:total )?(?:number of )?(?:unique )?(?:entries|domains)\s*:\s*([0-9][0-9,]{0,10})",
    re.IGNORECASE,
)


def _sample(text: str) -> tuple[list[str], list[str]]:
    """The comments at the top. Then the first other lines, and some from all over the rest."""
    comments: list[str] = []
    sample: list[str] = []
    offset = 0
    for _, line in lines.numbered(text):
        offset += len(line) + 1
        if line.strip().startswith(lines.COMMENT):
            comments += [] if sample else [line.strip()[: lines.LENGTH_MAX]]
        elif line.strip():
            sample.append(line[: lines.LENGTH_MAX])
            if len(sample) == columns.SAMPLE_SIZE // 2:
                break
    step = max(1, (len(text) - offset) // (columns.SAMPLE_SIZE // 2))
    while (offset := text.find("\n", offset + step) + 1) > 0:
        line = text[offset : offset + lines.LENGTH_MAX].partition("\n")[0]
        if line.strip() and not line.strip().startswith(lines.COMMENT):
            sample.append(line)
    return comments[-200:], sample


def _take(
    tally: Tally, text: str, comments: list[str], sample: list[str], column: str | None
) -> str:
    """Gives the text to the reader of its form, and names that."""
    stripped = [line.strip() for line in sample]
    first = stripped[0]
    if column is None and tally.wanted in (None, Kind.ADDRESSES) and lines.are_addresses(stripped):
        return lines.read(tally, text, stripped)
    if first.startswith("<"):
        raise faults.not_a_list(tally.label, "a web page or XML")
    if json_lists.is_json(first):
        return json_lists.read(tally, text, column)
    if len(sample) <= 3 and _HTTP_ERROR.match(first):
        raise faults.not_a_list(tally.label, f"a server's error message ({shown(first)})")
    if column is None and zones.is_zone(first):
        zones.read(tally, lines.numbered(text))
        return "RPZ"
    are_rules = column is None and lines.are_rules(stripped)
    if not are_rules and (table := tables.recognise(sample, comments, tally.wanted, column)):
        return tables.read(tally, text, table, column)
    if column is not None and column != "1" and column.lower() != first.strip('"').lower():
        raise BadInputError(f"{tally.label} has no columns", "Leave the column out")
    return lines.read(tally, text, stripped)


def _check_the_end(tally: Tally, text: str, comments: list[str]) -> None:
    unended = not text.endswith("\n") and tally.last_unreadable == text.count("\n") + 1
    if unended and tally.taken > STRICT_ENTRIES_MAX:
        raise faults.cut_short(tally.place(tally.last_unreadable), "the last line is incomplete")
    for comment in comments:
        if declared := _DECLARED.match(comment):
            if tally.seen < 0.9 * int(declared[1].replace(",", "")):
                tally.notes.append(
                    f"{tally.label} says that it has {declared[1]} entries, but has "
                    f"{tally.seen:,}. It may be cut short"
                )
            break


def _read_file(
    file: archives.Member, kind: Kind | None, column: str | None, strict: bool
) -> Reading:
    label = file.origin
    try:
        text = user_text.read(file.content, SIZE_MAX)
    except ValueError as error:
        raise BadInputError(f"{label}: {error}") from None
    if text.count("\n") > LINES_MAX:
        raise BadInputError(f"{label} has over {LINES_MAX:,} lines", "Use a shorter list")
    tally = Tally(label, kind, strict)
    comments, sample = _sample(text)
    if kind is None:
        tally.hint = columns.digest_hint(" ".join([label, *comments, *sample[:1]]))
    form = _take(tally, text, comments, sample, column) if sample else "plain"
    _check_the_end(tally, text, comments)
    reading = tally.reading(form)
    if reading.kind is Kind.HASHES and re.search(r"certificate", " ".join(comments), re.I):
        reading.notes.append(
            f"{label} mentions certificates, but a list of hashes matches only files, not "
            "certificates"
        )
    return reading


def _read_several(
    label: str, files: list[archives.Member], kind: Kind | None, column: str | None
) -> Reading:
    """An archive may hold a list of each kind, or one list in parts."""
    readings: list[Reading] = []
    passed_over: list[BadInputError] = []
    for file in files:
        try:
            readings.append(_read_file(file, kind, column, strict=False))
        except (faults.EmptyListError, faults.WrongKindError) as error:
            passed_over.append(error)
    if not readings:
        raise passed_over[0]
    if len(kinds := dict.fromkeys(MANY[reading.kind] for reading in readings)) > 1:
        raise BadInputError(f"{label} holds {' and '.join(kinds)}", "Choose which kind to import")
    entries = {entry for reading in readings for entry in reading.entries}
    if len(entries) > ENTRIES_MAX:
        raise too_many(label)
    return Reading(
        readings[0].kind,
        sorted(entries),
        "; ".join(dict.fromkeys(reading.form for reading in readings)),
        sum(reading.skipped for reading in readings),
        [f"{error.diagnosis.cause}. That file is skipped" for error in passed_over]
        + [note for reading in readings for note in reading.notes],
    )


def _may_be_a_list(name: str) -> bool:
    path = PurePosixPath(name)
    return not archives.is_hidden(name) and not any(map(_NOT_A_LIST.fullmatch, path.parts))


def read(
    path: Path,
    label: str,
    kind: Kind | None = None,
    column: str | None = None,
    strict: bool = False,
) -> Reading:
    """The list in a file, which messages call `label`. Raises BadInputError.

    Without `kind`, the content tells it. `column` is a heading, a JSON key or a number from 1.
    With `strict`, a bad line in a file that is short enough to be written by hand is an error.
    """
    budget = archives.Budget("a list", SIZE_MAX, FILES_MAX)
    try:
        files = archives.read(path, label, _may_be_a_list, budget)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    if not files:
        raise BadInputError(f"{label} has no list among its files", "Check what was packed")
    if len(files) > 1:
        return _read_several(label, files, kind, column)
    return _read_file(files[0], kind, column, strict)
