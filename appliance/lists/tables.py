"""Lists in CSV, or with another character between the columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from appliance.core.errors import BadInputError
from appliance.lists import columns, entries, faults, lines
from appliance.lists.columns import Column
from appliance.lists.kinds import Kind
from appliance.lists.tally import Tally, Why

_FORMS = {"\t": "TSV", ",": "CSV", ";": "CSV", "|": "CSV"}
_SPACES = " "  # only when a column is asked for
_TITLES_MAX = 5
_CELL_LINES_MAX = 100
_LIKE_AN_ADDRESS = re.compile(r"\.[0-9]+\.[0-9]+\.")  # also one with a typo
_REMARK = re.compile(r"\s(?:#|;|//).*")


@dataclass(frozen=True)
class Table:
    delimiter: str
    headings: list[str]
    above: list[str]
    """The lines that are titles or headings."""
    rows: list[list[str]]
    """A sample."""


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        return line.split()
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a field of over 128 KiB
        return [line]
    return [cell.strip() for cell in row]


def _ends_in_quotes(row: str, delimiter: str) -> bool:
    """A quotation mark in the middle of a cell opens nothing."""
    return delimiter in ",;" and _cells(f"{row}{delimiter}", delimiter)[-1] != ""


def _like_an_entry(cell: str) -> bool:
    is_one = entries.kind_of(cell) and not columns.is_dotted_heading(cell)
    return bool(is_one or _LIKE_AN_ADDRESS.search(cell))


def _are_headings(cells: list[str]) -> bool:
    return any(cells) and not any(cell[:1].isdigit() or _like_an_entry(cell) for cell in cells)


def _commented_headings(comments: list[str], delimiter: str, width: int) -> list[str] | None:
    for comment in reversed(comments):
        cells = _cells(comment.lstrip("#;/! ").removeprefix("fields\t"), delimiter)
        if len(cells) == width and _are_headings(cells) and any(map(columns.is_heading, cells)):
            return cells
    return None


def _begins_with_entries(rows: list[list[str]], delimiter: str, wanted: Kind | None) -> bool:
    """If so, and with no headings, the other columns are remarks."""
    kinds = Counter(entries.kind_of((row[0].split() or [""])[0]) for row in rows)
    kind = kinds.most_common(1)[0][0]
    if kind is Kind.URLS:  # which may have the delimiter in them
        return len(rows) == 1 or len({len(row) for row in rows}) > 1
    if kind is Kind.PORTS:
        return all(entries.kind_of(cell) in (None, kind) for row in rows for cell in row)
    regular = delimiter != ";" and len(rows) > 1 and len({len(row) for row in rows}) == 1
    if regular and kind is entries.kind_of(rows[0][1]):
        return False  # pairs, of which the user may mean one side
    return kind is not None and wanted in (None, kind)


def _rows_above(rows: list[list[str]]) -> int:
    """How many of the first rows are titles or headings."""
    above = 0
    for number, row in enumerate(rows[:_TITLES_MAX], 1):
        if _are_headings(row):
            above = number
        elif any(map(_like_an_entry, row)):
            break
    return above


def _table(delimiter: str, sample: list[str], comments: list[str]) -> Table | None:
    rows = [_cells(line if '"' in line else _REMARK.sub("", line), delimiter) for line in sample]
    above = _rows_above(rows)
    untitled = rows[max(0, above - 1) :]
    if sum(len(row) > 1 for row in untitled) < len(untitled) * 0.6:
        return None
    body = [row for row in rows[above:] if any(row)]
    width = Counter(map(len, body or rows)).most_common(1)[0][0]
    written = [row for row in rows[:above] if sum(map(bool, row)) > 1]
    if written:
        titles = [line.strip() for line in sample[:above]]
        chosen = next((row for row in written[::-1] if any(map(columns.is_heading, row))), None)
        if chosen or (body and len(written[-1]) == width):
            return Table(delimiter, chosen or written[-1], titles, body)
    return Table(delimiter, _commented_headings(comments, delimiter, width) or [], [], rows)


def recognise(
    sample: list[str], comments: list[str], wanted: Kind | None, column: str | None
) -> Table | None:
    """`comments` are those above the first line of `sample`."""
    tables = [table for mark in _FORMS if (table := _table(mark, sample, comments))]
    if not tables:
        return None if column is None else _table(_SPACES, sample, comments)
    table = max(tables, key=lambda table: (len(table.headings), len(table.rows and table.rows[-1])))
    if column is not None or table.above or (table.headings and table.delimiter != ";"):
        return table
    if _begins_with_entries(table.rows, table.delimiter, wanted):
        return None
    return table if any(entries.kind_of(cell) for row in table.rows for cell in row) else None


def _columns(table: Table) -> list[Column]:
    width = len(table.headings) or max(map(len, table.rows))
    names = table.headings or [""] * width
    rows = [row + [""] * (width - len(row)) for row in table.rows]
    return [Column(names[at] or str(at + 1), [row[at] for row in rows]) for at in range(width)]


def read(tally: Tally, text: str, table: Table, column: str | None) -> str:
    """Gives the name of the form."""
    form = _FORMS.get(table.delimiter, "plain")
    if not table.rows:
        return form
    found = _columns(table)
    choice = columns.choose(tally, found, column)
    chosen = columns.describe(tally, choice, found)
    places = [found.index(column) for column in choice.columns]
    partner = found.index(choice.partner) if choice.partner else None
    last_place = max(*places, partner or 0)
    row, start, number = "", 0, 0
    cells: list[str] = []
    for number, line in lines.numbered(text):
        if row:  # a quoted cell goes on
            row += f" {line}"
        elif not (bare := line.strip()) or bare.startswith(lines.COMMENT) or bare in table.above:
            continue
        else:
            row, start = line, number
        if row.count('"') % 2 and _ends_in_quotes(row, table.delimiter):
            if number - start > _CELL_LINES_MAX:
                raise BadInputError(
                    f"{tally.place(start)}: a quotation mark is not closed", "Correct the line"
                )
            continue
        cells = _cells(row, table.delimiter)
        if len(cells) <= last_place:
            tally.skip(start, row, Why.UNREADABLE, "has too few columns")
        elif texts := [cells[at] for at in places if cells[at] not in columns.BLANKS]:
            for cell in texts:
                joined = partner is not None and cells[partner] not in columns.BLANKS
                tally.add(start, f"{cell}{choice.joint}{cells[partner or 0]}" if joined else cell)
        elif any(cells):
            tally.skip(start, row, Why.NOT_A_BLOCK, f"has nothing in column {chosen}")
        row = ""
    if row:
        raise faults.cut_short(tally.place(start), "a quotation mark is not closed")
    shortest = min(map(len, table.rows[:-1]), default=0)
    if start == number and not text.endswith("\n") and len(cells) < shortest:
        raise faults.cut_short(tally.place(start), "the last row lacks some columns")
    return f"{form}, column {chosen}"
