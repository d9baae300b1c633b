"""Points rules at checked copies of their data files, which lie beside them in the engine's folder.

Each loaded dataset gets a name that comes from its content. So two sources may use one name, and a
reload never meets a dataset of the same name that the worker already has.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from appliance.core import settings
from appliance.functions.engines.suricata import data_formats
from appliance.functions.engines.suricata.data_formats import Checked
from appliance.functions.engines.suricata.datasets import BUCKETS_MAX
from appliance.rules import data_files, references
from appliance.rules.references import DATASETS, HASH_LISTS, SCRIPTS, Reference
from appliance.rules.syntax import Rejection, Rule

BUCKETS_MIN = 1 << 12
_STOCK_BUCKETS_MAX = 1 << 16
_BUCKET_BYTES, _ENTRY_BYTES = 64, 160
_SPARE_BYTES = 16 << 20
"""For what rules add to a dataset. It is Suricata's default for a whole one."""
_JSON_KEYS = ("value_key", "context_key", "remove_key")
_KNOWN = {"type", "load", "memcap", "hashsize", "format", "array_key", "match", *_JSON_KEYS}
_PLAIN = re.compile(r"[^\s,;\\\"]+( [^\s,;\\\"]+)?")
_SIZE = re.compile(r"([0-9]{1,12}) *(?:([kmg])i?b)?", re.I)


@dataclass
class Bound:
    rules: list[Rule] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    memory_bytes: int = 0
    """What a worker needs for them."""
    needs_new_worker: bool = False
    """Whether one that an earlier Tandem started would lose some of these rules at a reload."""


@dataclass(frozen=True)
class _Dataset:
    """One that a rule loads, as Suricata is told of it."""

    rule: Rule
    name: str = ""
    settings: tuple[str, ...] = ()
    is_empty: bool = False
    fault: str = ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _size(text: str) -> int:
    found = _SIZE.fullmatch(text)
    return int(found[1]) << 10 * " kmg".index((found[2] or " ").lower()) if found else 0


def _memory_bytes(checked: Checked) -> int:
    return checked.entries * (_ENTRY_BYTES + _BUCKET_BYTES // 2) + len(checked.content)


def _sizes(checked: Checked, given: dict[str, str]) -> tuple[int, int]:
    """Its hash size and its memcap. A rule's own count where they are larger."""
    buckets = max(BUCKETS_MIN, checked.entries // 2, _size(given.get("hashsize", "")))
    buckets = min(buckets, BUCKETS_MAX)
    needed = buckets * _BUCKET_BYTES + 2 * _memory_bytes(checked)
    memcap = max(needed + _SPARE_BYTES, min(_size(given.get("memcap", "")), 1 << 40))
    return buckets, memcap


def _writes(reference: Reference) -> bool:
    return reference.keyword == "dataset" and reference.words[0] in ("set", "unset")


class _Binder:
    def __init__(self, named: list[tuple[Rule, Reference]], reserved: Collection[str]) -> None:
        self.bound = Bound()
        self._reserved = {name.lower() for name in reserved}
        self._checked: dict[object, tuple[str, Checked] | str] = {}
        self._names: dict[str, str] = {}
        datasets = [(rule, each) for rule, each in named if each.keyword in DATASETS]
        self._written = {each.name.lower() for _, each in datasets if _writes(each)}
        self._made = {
            (rule.data, each.name.lower())
            for rule, each in datasets
            if not each.file and "type" in each.settings
            if _writes(each) or each.saves or "load" in each.settings
        }
        """The datasets that sources make in other ways."""
        self._loaded: defaultdict[str, list[_Dataset]] = defaultdict(list)
        self._own: dict[tuple[int, int], _Dataset] = {}
        for rule, each in datasets:
            if each.file and (dataset := self._load(rule, each)):
                self._loaded[each.name.lower()].append(dataset)
                self._own[id(rule), each.position] = dataset

    def _copy(self, check: Callable[..., Checked], *arguments: object) -> tuple[str, Checked]:
        """Its name in the engine's folder. Each file is checked once."""
        if (key := (check, *arguments)) not in self._checked:
            try:
                checked = check(*arguments)
                self._checked[key] = (name := f"data-{_digest(checked.content)}", checked)
                self.bound.files[name] = checked.content
                self.bound.notes += filter(None, [checked.skipped])
            except ValueError as error:
                self._checked[key] = str(error)
        if isinstance(found := self._checked[key], str):
            raise ValueError(found)
        return found

    def _content(self, rule: Rule, reference: Reference) -> bytes | None:
        """None if an administrator lets Suricata look for it."""
        try:
            return data_files.content(rule, reference.file)
        except data_files.OutsideError:
            if settings.allows(settings.UNSAFE_RULES):
                return None
            raise

    def _load(self, rule: Rule, reference: Reference) -> _Dataset | None:
        try:
            content = self._content(rule, reference)
            return None if content is None else self._dataset(rule, reference, content)
        except ValueError as error:
            return _Dataset(rule, fault=str(error))

    def _dataset(self, rule: Rule, reference: Reference, content: bytes) -> _Dataset:
        given = reference.settings
        if (kind := given.get("type", "")) not in data_formats.TYPES:
            raise ValueError(f"give its dataset a `type`: {', '.join(data_formats.TYPES)}")
        described, form = [f"type {kind}"], given.get("format", "csv")
        if form == "csv":
            file, checked = self._copy(data_formats.dataset, reference.file, content, kind)
        elif form not in ("json", "ndjson") or reference.keyword != "dataset":
            raise ValueError("a dataset's `format` is csv, json or ndjson, and a datarep has none")
        elif not given.get("value_key") or not given.get("context_key"):
            raise ValueError("a JSON dataset needs a `value_key` and a `context_key`")
        else:
            keys = (given["value_key"], given.get("array_key", "") if form == "json" else None)
            file, checked = self._copy(
                data_formats.json_dataset, reference.file, content, kind, *keys
            )
            described.append("format ndjson")
            described += (f"{key} {given[key]}".strip() for key in _JSON_KEYS if key in given)
        described.append(f"load {file}")
        name = reference.name.lower()
        # Those that no rule changes can be one, whoever loads them.
        owner = (name, [each.label for each in rule.data]) if name in self._written else None
        digest = _digest(repr((described, owner)).encode())
        readable = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:40]
        if digest not in self._names:
            self._names[digest] = f"{readable}-{digest}"
            self.bound.memory_bytes += _memory_bytes(checked)
        name = self._names[digest]
        buckets, memcap = _sizes(checked, given)
        self.bound.needs_new_worker |= buckets > _STOCK_BUCKETS_MAX or form != "csv"
        described += [f"hashsize {buckets}", f"memcap {memcap}"]
        return _Dataset(rule, name, tuple(described), not checked.entries)

    def _meant(self, rule: Rule, reference: Reference) -> _Dataset | None:
        """The loaded dataset that a rule uses. Its own source's comes first."""
        if reference.file or reference.saves or "load" in reference.settings:
            return self._own.get((id(rule), reference.position))
        loaded = self._loaded.get(name := reference.name.lower(), [])
        near = [each for each in loaded if each.rule.data == rule.data]
        if near:
            return min(near, key=lambda each: (each.rule.file != rule.file, bool(each.fault)))
        if name in self._reserved or (rule.data, name) in self._made or not loaded:
            return None
        if len({each.name for each in loaded}) > 1:
            raise ValueError(f"several other sources load a dataset {name}. Give this one a `load`")
        return loaded[0]

    def _dataset_words(self, rule: Rule, reference: Reference) -> list[str] | None:
        if (dataset := self._meant(rule, reference)) is None:
            return None
        given = reference.settings
        if dataset.fault:
            own = dataset.rule is rule
            raise ValueError(("" if own else "its dataset is not loaded: ") + dataset.fault)
        if (
            dataset.is_empty
            and reference.is_negated
            and reference.name.lower() not in self._written
        ):
            raise ValueError("its dataset's file is empty, so it would match every value")
        if reference.keyword == "datarep":
            words = [dataset.name, *reference.words[1:3]]
        else:
            words = [reference.words[0], dataset.name]
            words += [f"match {given['match']}"] if "match" in given else []
            if unknown := sorted(key for key in given.keys() - _KNOWN if not given[key]):
                raise ValueError(f"its dataset's `{unknown[0]}` has no value")
        if any(" " in word for word in words[: 3 if reference.keyword == "datarep" else 2]):
            raise ValueError(f"its `{reference.keyword}` lacks a comma, or one of its first values")
        if not all(map(_PLAIN.fullmatch, words := [*words, *dataset.settings])):
            raise ValueError(f"its `{reference.keyword}` has a value with a space or a quote in it")
        return words

    def _words(self, rule: Rule, reference: Reference) -> list[str] | None:
        """The option's new value, if it needs one."""
        if reference.keyword in DATASETS:
            return self._dataset_words(rule, reference)
        if not reference.file or (content := self._content(rule, reference)) is None:
            return None
        if reference.keyword in SCRIPTS:
            self.bound.files[file := f"script-{_digest(content)}.lua"] = content
        else:
            digits = HASH_LISTS[reference.keyword]
            file, _ = self._copy(data_formats.hash_list, reference.file, content, digits)
        arguments = reference.words[1:] if reference.keyword == "luaxform" else ()
        return ["!" * reference.is_negated + file, *arguments]

    def rewritten(self, rule: Rule, named: list[Reference]) -> Rule:
        """Raises ValueError, with the reason."""
        options = rule.options
        for reference in named:
            if words := self._words(rule, reference):
                options[reference.position] = (reference.keyword, ",".join(words))
        return rule if options == rule.options else rule.with_options(options)


def bind(rules: list[Rule], reserved: Collection[str] = ()) -> Bound:
    """`reserved` are the names of datasets that the step makes in another way."""
    named = [references.of(rule) for rule in rules]
    pairs = [(rule, each) for rule, found in zip(rules, named, strict=True) for each in found]
    binder = _Binder(pairs, reserved)
    for rule, found in zip(rules, named, strict=True):
        try:
            binder.bound.rules.append(binder.rewritten(rule, found) if found else rule)
        except ValueError as error:
            binder.bound.rejected.append(rule.rejection(str(error)))
    return binder.bound
