"""Remembers which of a set's rules an engine rejects, and why.

A verdict is kept under the rule's text and under a *basis*: a digest of the engine's build and of
the settings that it ran with. So it no longer counts once either has changed.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from appliance.core import database
from appliance.core.database import Connection
from appliance.rules import references
from appliance.rules.results import Judgement, Refusal
from appliance.rules.syntax import Rejection, Rule
from appliance.rules.tuning import Tuned
from appliance.sets import versions
from appliance.supported import EngineName

BASES_KEPT = 32
"""For each set."""
_EARLIER_KEPT = 2000
"""Verdicts on the rules of other versions may number this many more than those on the latest."""
_DIGEST_BYTES = 8


@dataclass(frozen=True)
class Judge:
    """An engine, in a step of a chain or with its default settings."""

    engine: EngineName
    basis: str
    chain: str | None = None
    step: int | None = None
    """From 1."""
    decides: bool = True
    """Or else what it has said is only shown, and changes no rule's state."""

    @property
    def title(self) -> str:
        where = f" in step {self.step} of {self.chain}" if self.chain else ""
        return f"{self.engine.title()}{where}"


@dataclass
class Verdicts:
    """By the digest of each statement."""

    taken: set[bytes] = field(default_factory=set)
    refused: dict[bytes, str] = field(default_factory=dict)

    def __contains__(self, key: bytes) -> bool:
        return key in self.taken or key in self.refused


def is_dependent(rule: Rule) -> bool:
    """More than its own text decides whether it loads: files, other rules, or a step's lists."""
    return bool(references.of(rule))


def _keyed(tuned: Tuned, some: Iterable[Rule] | None = None) -> Iterator[tuple[bytes, Rule]]:
    """By default all of its statements. Every engine takes both actions that tuning gives."""
    data = hashlib.sha256(tuned.data.encode()).hexdigest()
    for rule in statements(tuned) if some is None else some:
        text = rule.text.removeprefix("alert").removeprefix("drop")
        text += data if tuned.data and is_dependent(rule) else ""
        yield hashlib.sha256(text.encode(errors="replace")).digest()[:_DIGEST_BYTES], rule


def statements(tuned: Tuned) -> list[Rule]:
    """Those that an engine is given."""
    return [*(each for each in tuned.rules.values() if each.enabled), *tuned.filters]


def _read(db: Connection, name: str, basis: str) -> Verdicts:
    query = "SELECT taken, refused FROM verdicts WHERE (name, basis) = (?, ?)"
    if not (row := db.execute(query, (name, basis)).fetchone()):
        return Verdicts()
    taken, refused = row
    return Verdicts(
        {taken[at : at + _DIGEST_BYTES] for at in range(0, len(taken), _DIGEST_BYTES)},
        {bytes.fromhex(key): reason for key, reason in json.loads(refused).items()},
    )


def known(name: str, judge: Judge) -> Verdicts:
    if not versions.path().exists():
        return Verdicts()
    with versions.connect() as db:
        return _read(db, name, judge.basis)


def unchecked(tuned: Tuned, verdicts: Verdicts, refused_too: bool = False) -> list[Rule]:
    settled = verdicts.taken if refused_too else verdicts
    return [rule for key, rule in _keyed(tuned) if key not in settled]


def _write(db: Connection, name: str, basis: str, verdicts: Verdicts) -> None:
    refused = json.dumps({key.hex(): reason for key, reason in verdicts.refused.items()})
    db.execute(
        "INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?)",
        (name, basis, time.time(), b"".join(verdicts.taken), refused),
    )
    db.execute(
        "DELETE FROM verdicts WHERE name = :name AND basis NOT IN "
        "(SELECT basis FROM verdicts WHERE name = :name ORDER BY updated DESC LIMIT :kept)",
        {"name": name, "kept": BASES_KEPT},
    )


def remember(
    name: str, judge: Judge, tuned: Tuned, asked: Iterable[Rule], rejected: Iterable[Rejection]
) -> None:
    """The engine has loaded the statements that were `asked` about, all but the `rejected` ones."""
    reasons = {(each.file, each.line): each.reason for each in rejected}
    new = Verdicts()
    for key, rule in _keyed(tuned, asked):
        if reasons and (reason := reasons.get((rule.file, rule.line))):
            new.refused[key] = reason
        else:
            new.taken.add(key)
    if not new.refused and not versions.path().exists():
        return  # `starter` needs no database
    with versions.connect() as db, database.transaction(db):
        old = _read(db, name, judge.basis)
        kept = Verdicts(
            (old.taken - new.refused.keys()) | new.taken,
            {key: why for key, why in old.refused.items() if key not in new.taken} | new.refused,
        )
        if len(kept.taken) + len(kept.refused) > 2 * len(tuned.rules) + _EARLIER_KEPT:
            present = {key for key, _ in _keyed(tuned)}
            kept.taken &= present
            kept.refused = {key: why for key, why in kept.refused.items() if key in present}
        if kept != old:
            _write(db, name, judge.basis, kept)


def has_any(name: str) -> bool:
    """Whether any engine has rejected any rule of the set. It is quick to tell."""
    if not versions.path().exists():
        return False
    with versions.connect() as db:
        query = "SELECT 1 FROM verdicts WHERE name = ? AND refused != '{}'"
        return db.execute(query, (name,)).fetchone() is not None


def _refusal(judge: Judge, reason: str) -> Refusal:
    return Refusal(engine=judge.engine, chain=judge.chain, step=judge.step, reason=reason)


def applied(name: str, tuned: Tuned, judges: Sequence[Judge]) -> Tuned:
    """A rule is rejected if one of the deciding judges has refused it, and none has taken it."""
    heard = [(judge, known(name, judge)) for judge in judges]
    if not (suspects := {key for _, verdicts in heard for key in verdicts.refused}):
        return tuned
    deciding = [verdicts for judge, verdicts in heard if judge.decides]
    result = replace(
        tuned,
        rejected=list(tuned.rejected),
        reasons=dict(tuned.reasons),
        refusals={},
        unloaded=set(),
    )
    for key, rule in _keyed(tuned):
        if key not in suspects:
            continue
        against = [(judge, each.refused[key]) for judge, each in heard if key in each.refused]
        identity = None if rule.is_filter else rule.identity
        if identity:
            result.refusals[identity] = [_refusal(*each) for each in against]
        decisive = [(judge, reason) for judge, reason in against if judge.decides]
        if decisive and not any(key in each.taken for each in deciding):
            judge, reason = decisive[0]
            result.rejected.append(rule.rejection(reason))
            if identity:
                result.unloaded.add(identity)
                result.reasons[identity] = f"{judge.title} rejects it: {reason}"
    result.rejected = list(dict.fromkeys(result.rejected))  # a filter may be several statements
    result.silent = tuned.silent - result.unloaded
    return result


def judgements(name: str, tuned: Tuned, judges: Sequence[Judge]) -> list[Judgement]:
    """Of the judges that decide, and of the others that have been asked."""
    keys, found = [key for key, _ in _keyed(tuned)], []
    for judge in judges:
        verdicts = known(name, judge)
        if judge.decides or verdicts != Verdicts():
            found.append(
                Judgement(
                    engine=judge.engine,
                    chain=judge.chain,
                    step=judge.step,
                    decides=judge.decides,
                    rejected=sum(key in verdicts.refused for key in keys),
                    unchecked=sum(key not in verdicts for key in keys),
                )
            )
    return found
