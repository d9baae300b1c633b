"""Takes up Debian's newer build of an engine that comes with Tandem, and goes back."""

import os

from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.core.models import Model
from appliance.core.progress import Progress
from appliance.functions.engines import UPDATERS
from appliance.functions.engines.updating import Build, Change, Command
from appliance.images import manifest
from appliance.runtime import instance as instances


class Builds(Model):
    current: Build
    previous: Build | None
    set_aside: bool
    """A newer one was made for another Tandem."""
    chains_to_restart: list[str]
    images_to_build: bool


class Update(Builds):
    changes: list[Change]


def guests_lag(engine: str) -> bool:
    """Whether the guests' images hold another build than the current one."""
    try:
        held = manifest.load(paths.images_dir()).images["ids"].packages
    except (TandemError, KeyError):  # then no guest can start, and `up` says why
        return False
    return not UPDATERS[engine].image_packages().items() <= held.items()


def _running() -> dict[str, list[Command]]:
    """For each chain or replay, how its processes are started."""
    records = (instances.Instance.open(folder).record for folder in instances.folders())
    return {record.name: [each.command for each in record.programs] for record in records}


def show(engine: str) -> Builds:
    updater = UPDATERS[engine]
    running = _running() if os.geteuid() == 0 else {}
    return Builds(
        current=updater.current(),
        previous=updater.previous(),
        set_aside=bool(updater.lost()),
        chains_to_restart=[name for name, each in running.items() if updater.runs_another(each)],
        images_to_build=guests_lag(engine),
    )


def update(engine: str, progress: Progress) -> Update:
    """Unless the new build passes its trial, nothing changes."""
    from appliance.service import engine_trial  # here, so that other commands start sooner

    changes = UPDATERS[engine].update(
        progress,
        trial=lambda: engine_trial.run(engine),
        in_use=lambda: [command for each in _running().values() for command in each],
    )
    return Update(**dict(show(engine)), changes=changes)


def rollback(engine: str) -> Builds:
    UPDATERS[engine].rollback()
    return show(engine)
