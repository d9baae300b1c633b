"""All that the data files beside a step's rules need of its workers."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from appliance.functions.engines.report import RefusalError
from appliance.functions.engines.suricata import binding, reputation, scores
from appliance.functions.engines.suricata.binding import Bound
from appliance.functions.engines.suricata.reputation import Reputation
from appliance.rules.sources import RuleSet
from appliance.rules.syntax import Rule


def bind(
    rules: list[Rule],
    rule_set: RuleSet,
    categories: Reputation,
    objection: Callable[[Rule], str | None],
) -> Bound:
    """The rules as Suricata is to read them. `objection` is asked again of those that change."""
    lists = [each.name for each in rule_set.lists]
    loaded = binding.bind(rules, lists)
    scored = scores.bind(loaded.rules, rule_set.data, categories, lists)
    bound = Bound(
        rejected=loaded.rejected + scored.rejected,
        files=loaded.files,
        notes=loaded.notes + scored.notes,
        memory_bytes=loaded.memory_bytes + scored.memory_bytes,
        needs_new_worker=loaded.needs_new_worker or scored.needs_new_worker,
    )
    for rule in scored.rules:
        if rule.data and (reason := objection(rule)):
            bound.rejected.append(rule.rejection(reason))
        else:
            bound.rules.append(rule)
    return bound


def write(folder: Path, bound: Bound) -> None:
    for name, content in bound.files.items():
        (folder / name).write_bytes(content)


def digest(folder: Path, bound: Bound) -> bytes:
    """Of what the rules' text does not show. A data file's name comes from its content."""
    if not bound.needs_new_worker:
        return b""
    return hashlib.sha256((folder / reputation.ADDRESSES).read_bytes()).digest()


def check_reload(bound: Bound, running: Path) -> None:
    if bound.needs_new_worker and not reputation.is_in(running):
        raise RefusalError(
            [
                "an earlier Tandem started its workers, which cannot load reputation files, "
                "large datasets or JSON datasets. Run `tandem down` and `tandem up`"
            ]
        )
