"""Finds the rules that cost an engine the most, by replaying a capture through profiled workers."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from appliance.alerts import eve, spool
from appliance.chain.chainfile import ChainFile
from appliance.chain.steps.inspect_status import InspectStatus
from appliance.core.errors import TandemError
from appliance.core.progress import Progress
from appliance.functions import inspection
from appliance.functions.engines.profile import Profile, RuleProfile
from appliance.rules import exceptions, store, syntax
from appliance.rules.tuning import Tuned
from appliance.runtime.instance import Instance
from appliance.runtime.status import ReplaySummary
from appliance.service import replay, trial_chains
from appliance.service.results import RuleCost, RuleCosts
from appliance.supported import EngineName

LISTED = 20
"""How many rules are reported, unless more are asked for."""
MANY_DROPS = 0.1

_Identity = tuple[int, int]
"""A GID and a SID."""


@dataclass
class _Measured:
    """Of one step's workers in one replay."""

    profiles: list[Profile] = field(default_factory=list)
    alerts: Counter[_Identity] = field(default_factory=Counter)
    messages: dict[_Identity, str] = field(default_factory=dict)

    def count_for_owners(self, known: Container[str]) -> None:
        """A copy's alerts are its rule's, and the engine may have had only the copy."""
        copied, self.alerts = self.alerts, Counter()
        for (gid, sid), count in copied.items():
            self.alerts[exceptions.owner(gid, sid, known)] += count
        named = self.messages.items()
        self.messages = {exceptions.owner(*each, known): text for each, text in named}


def _measure(
    file: ChainFile, index: int, capture: Path, fix_checksums: bool, progress: Progress
) -> tuple[ReplaySummary, _Measured]:
    engines, step = inspection.prepare(file), dict(file.chain.inspect_steps())[index]
    engine, found = engines[index], _Measured()
    engine.enable_profile()

    def collect(instance: Instance, logs: Path) -> None:
        for folder in instance.record.spools:
            spool.finish(folder)
        for worker in (instance.worker_name(index, number) for number in range(step.workers)):
            profile = engine.read_profile(instance.log(worker).read_text(errors="replace"))
            if profile is None:
                raise TandemError(f"{worker} gave no profile, which is a fault in Tandem")
            found.profiles.append(profile)
            log = eve.log_path(logs, worker, step.mode)  # a spool makes it at its first alert
            for alert in eve.forwards(log) if log.exists() else ():
                found.alerts[alert["alert"].get("gid", 1), alert["alert"]["signature_id"]] += 1
        rules = syntax.read((instance.engine_folder(index) / engine.RULES).read_bytes(), "")
        found.messages = {
            (rule.number("gid", 1), rule.number("sid", 0)): rule.message
            for rule in rules
            if not rule.is_filter
        }

    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
        # Guests' images need not have the profiler, and emulation would distort the times.
        summary = replay.run(
            file, capture, Path(scratch), fix_checksums, progress, "process", engines, collect
        )
    return summary, found


def _summed(profiles: Iterable[Profile], known: Container[str]) -> list[RuleProfile]:
    """Over the workers, and the copies that exceptions make of `known` rules. The dearest first."""
    by_rule: defaultdict[_Identity, list[RuleProfile]] = defaultdict(list)
    for rule in (rule for profile in profiles for rule in profile.rules):
        by_rule[exceptions.owner(rule.gid, rule.sid, known)].append(rule)
    sums = (
        parts[0].model_copy(
            update={
                "gid": gid,
                "checks": sum(part.checks for part in parts),
                "seconds": sum(part.seconds for part in parts),
            }
        )
        for (gid, _), parts in by_rule.items()
    )
    return sorted(sums, key=lambda rule: (-rule.seconds, -rule.checks, rule.gid, rule.sid))


def _cost(rule: RuleProfile, found: _Measured, engine_seconds: float, tuned: Tuned) -> RuleCost:
    identity = f"{rule.gid}:{rule.sid}"
    return RuleCost(
        **dict(rule),
        message=found.messages[rule.gid, rule.sid],
        state=tuned.state(identity) if identity in tuned.rules else None,
        alerts=found.alerts[rule.gid, rule.sid],
        share=round(rule.seconds / engine_seconds, 6) if engine_seconds else 0,
    )


def _drop_warnings(summary: ReplaySummary) -> list[str]:
    dropped = sum(summary.dropped.values())
    if dropped <= MANY_DROPS * summary.packets_in:
        return []
    reasons = ", ".join(f"{count:,} as {reason}" for reason, count in summary.dropped.items())
    return [
        f"the chain dropped {dropped:,} of {summary.packets_in:,} packets ({reasons}), so the "
        "rules may not have seen those"
    ]


def measure(
    name: str,
    capture: Path,
    progress: Progress,
    chain: Path | None = None,
    engine: EngineName | None = None,
    fix_checksums: bool = False,
    limit: int = LISTED,
) -> RuleCosts:
    """Of the set's newest version, in the first step that uses it. A `limit` of 0 is none."""
    version = store.version(name)
    trial, index, is_plain = trial_chains.find(name, chain, engine)
    file = trial.with_set(name, version.number).file
    summary, found = _measure(file, index, capture, fix_checksums, progress)
    tuned = store.tuned(version)
    rules = _summed(found.profiles, tuned.rules)
    found.count_for_owners(tuned.rules)
    engine_seconds = sum(profile.engine_seconds for profile in found.profiles)
    account = summary.steps[index]
    assert isinstance(account, InspectStatus)
    return RuleCosts(
        name=name,
        version=version.number,
        engine=dict(file.chain.inspect_steps())[index].engine,
        chain=None if is_plain else trial.name,
        step=index + 1,
        packets=account.inspected,
        engine_seconds=engine_seconds,
        checks_seconds=sum(profile.checks_seconds for profile in found.profiles),
        rules_checked=len(rules),
        rules=[_cost(rule, found, engine_seconds, tuned) for rule in rules[: limit or None]],
        warnings=[*summary.warnings, *_drop_warnings(summary), *found.profiles[0].notes],
    )
