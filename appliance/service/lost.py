"""What `status` says of the alerts and records that never reached a store."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from appliance.alerts import log_files, losses
from appliance.alerts.log_files import Kind
from appliance.alerts.losses import Cause, Loss
from appliance.core.errors import Diagnosis
from appliance.runtime.status import Lost

PROBLEM_SECONDS = 600
"""For so long after alerts were lost for want of room, their chain is degraded."""
WARNING_SECONDS = 86400

_NOUNS = {"alerts": "alerts", "events": "records"}
_FEWER = {"alerts": "give the noisy rule a threshold", "events": "log less"}
_CAUSES = {
    Cause.TRIMMED: "their log was full before they were stored",
    Cause.SKIPPED: "their engine raised them faster than they could be logged",
    Cause.UNREADABLE: "their lines in the log were not well formed",
}


@dataclass(frozen=True)
class Losses:
    found: list[tuple[Kind, Loss]]

    @classmethod
    def of(cls, chain: str) -> "Losses":
        folders = {kind: log_files.folder(kind) / chain for kind in get_args(Kind)}
        return cls([(kind, each) for kind, at in folders.items() for each in losses.of(at)])

    def counts(self) -> Lost:
        return Lost(
            alerts=sum(each.lost for kind, each in self.found if kind == "alerts"),
            records=sum(each.lost for kind, each in self.found if kind == "events"),
            last=max((each.last for _, each in self.found), default=None),
        )

    def problems(self) -> list[Diagnosis]:
        return [_diagnosis(*each) for each in self.found if _is_problem(*each)]

    def lines(self) -> list[str]:
        return [*map(str, self.problems()), *self.warnings()]

    def warnings(self) -> list[str]:
        recent = (each for each in self.found if time.time() - each[1].last < WARNING_SECONDS)
        return [str(_diagnosis(*each)) for each in recent if not _is_problem(*each)]


def of_chains_down(live: Collection[str]) -> list[str]:
    """Warnings, since no chain's status has them."""
    names = {each.name for kind in get_args(Kind) for each in log_files.folder(kind).glob("*/")}
    return [
        f"{name}: {line}" for name in sorted(names - set(live)) for line in Losses.of(name).lines()
    ]


def _is_problem(kind: Kind, loss: Loss) -> bool:
    is_for_room = loss.cause is not Cause.UNREADABLE
    return kind == "alerts" and is_for_room and time.time() - loss.last < PROBLEM_SECONDS


def _diagnosis(kind: Kind, loss: Loss) -> Diagnosis:
    cures = {
        Cause.TRIMMED: f"Keep `tandem serve` running, or {_FEWER[kind]}",
        Cause.SKIPPED: _FEWER[kind].capitalize(),
    }
    last = f"{datetime.fromtimestamp(loss.last):%Y-%m-%d %H:%M:%S}"
    return Diagnosis(
        f"{loss.lost:,} {_NOUNS[kind]} are lost, the last at {last}: {_CAUSES[loss.cause]}",
        cures.get(loss.cause, ""),
    )
