"""Gives `iprep` rules the categories and the reputation lists that come with a step's rules."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache

from appliance.functions.engines.suricata import data_formats
from appliance.functions.engines.suricata.binding import Bound
from appliance.functions.engines.suricata.reputation import (
    ENTRY_BYTES,
    SCORE,
    NoCategoryError,
    Reputation,
)
from appliance.rules import data_files, references
from appliance.rules.data_files import SourceData
from appliance.rules.syntax import Rule


@dataclass
class _Table:
    """The reputation files of one folder of a source."""

    source: SourceData
    folder: str
    numbers: dict[str, int] = field(default_factory=dict)
    """Of each category, by its name."""
    scores: dict[int, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """Each category's addresses and networks."""
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _number(text: bytes, most: int) -> int | None:
    return int(text) if text.isdigit() and len(text) < 4 and int(text) <= most else None


def _is_network(text: bytes) -> bool:
    address, slash, bits = text.partition(b"/")
    fits = not slash or _number(bits, 128 if b":" in address else 32) is not None
    return fits and data_formats.is_address(address)


def _rows(name: str, content: bytes) -> Iterator[tuple[int, list[bytes]]]:
    for number, line in data_formats.lines(name, content):
        yield number, [each.strip() for each in line.split(b",")] + [b"", b""]


def _read_categories(table: _Table, name: str, content: bytes) -> None:
    for _, (first, short_name, *_) in _rows(name, content):
        if (number := _number(first, 255)) is not None:
            table.numbers[short_name.decode(errors="replace")] = number


def _read_scores(table: _Table, name: str, content: bytes) -> None:
    """A bad line is passed over, as stock Suricata does it."""
    skipped = []
    for line, (network, second, third, *_) in _rows(name, content):
        number, score = _number(second, 255), _number(third, SCORE)
        if number is not None and score is not None and _is_network(network):
            table.scores[number][network.decode()] = score
        elif network != b"ip":  # the header of Emerging Threats
            skipped.append(line)
    if skipped:
        table.notes.append(data_formats.skipped_note(name, skipped, "not ADDRESS,CATEGORY,SCORE"))


def _table(source: SourceData, folder: str) -> _Table:
    table = _Table(source, folder)
    for name in (*source.files, *source.faults):
        is_categories = data_files.is_categories(name)
        if posixpath.dirname(name) == folder and (is_categories or data_files.is_reputation(name)):
            try:
                if name in source.faults:
                    raise ValueError(f"{name} cannot be read: {source.faults[name]}")
                read = _read_categories if is_categories else _read_scores
                read(table, name, source.files[name])
            except ValueError as error:
                table.faults.append(str(error))
    return table


def _tables(source: SourceData) -> list[_Table]:
    names = filter(data_files.is_categories, (*source.files, *source.faults))
    return [_table(source, folder) for folder in sorted(set(map(posixpath.dirname, names)))]


def bind(
    rules: list[Rule], sources: list[SourceData], reputation: Reputation, reserved: Collection[str]
) -> Bound:
    """A category is looked for in the step's options, the rule's own source, the `reserved` names
    of the step's lists, and then its other sources."""
    bound, tables_of = Bound(), cache(_tables)
    sizes: dict[str, int] = {}

    def category(rule: Rule, name: str) -> str:
        if name in reputation.own_names:
            return name
        near = [table for source in rule.data for table in tables_of(source)]
        far = [] if name in reserved else [each for source in sources for each in tables_of(source)]
        table = next((each for each in (*near, *far) if name in each.numbers), None)
        if table is None and name in reserved:
            return name
        if faults := table.faults if table else [fault for each in near for fault in each.faults]:
            raise ValueError(faults[0])
        if table is None:
            raise ValueError(
                f"no categories.txt beside the rules has the category {name[:40]}, and the step "
                "has no list of that name"
            )
        if not table.scores:
            raise ValueError(f"no .list file beside the categories of {name} gives any address")
        bound.notes += (note for note in table.notes if note not in bound.notes)
        scores = table.scores.get(table.numbers[name], {})
        key = f"source {sources.index(table.source)} {table.folder} {name}"
        sizes[key] = len(scores)
        return reputation.category(key, scores.keys, scores.__getitem__)

    for rule in rules:
        try:
            if "iprep:" not in rule.text:
                bound.rules.append(rule)
                continue
            options = rule.options
            for each in references.of(rule):
                if each.keyword == references.REPUTATION and each.name:
                    words = (each.words[0], category(rule, each.name), *each.words[2:])
                    options[each.position] = (each.keyword, ",".join(words))
            bound.rules.append(rule.with_options(options))
        except (ValueError, NoCategoryError) as error:
            bound.rejected.append(rule.rejection(str(error)))
    bound.memory_bytes, bound.needs_new_worker = sum(sizes.values()) * ENTRY_BYTES, bool(sizes)
    return bound
