"""The duty that decides, for each of the cluster's chains, whether this member is in the path."""

import threading
from contextlib import suppress
from pathlib import Path

from appliance.cluster import succession
from appliance.core.errors import TandemError
from appliance.daemon.member.context import Context
from appliance.daemon.member.path_keeper import TURN_SECONDS, PathKeeper
from appliance.runtime import gate
from appliance.runtime import instance as instances


def _start(member: Context, folder: Path) -> PathKeeper:
    keeper = PathKeeper(member, folder)
    threading.Thread(target=keeper.run, name=f"path {folder.name}", daemon=True).start()
    return keeper


def run(member: Context) -> None:
    """Each chain has a thread, since a front end or etcd may be slow to answer."""
    keepers: dict[Path, PathKeeper] = {}
    try:
        while True:
            folders = [each for each in instances.folders() if "." not in each.name]
            for gone in keepers.keys() - folders:
                keepers.pop(gone).ended.set()
            keepers = {each: keepers.get(each) or _start(member, each) for each in folders}
            # The others would take a chain that is left out for one that is down.
            if all(each.has_looked for each in keepers.values()):
                standings = {folder.name: each.standing for folder, each in keepers.items()}
                member.publish(succession.SECTION, {n: e for n, e in standings.items() if e})
            if not member.wait(TURN_SECONDS / 2):
                return
    finally:
        for keeper in keepers.values():
            keeper.ended.set()


def after_leaving() -> None:
    for instance in instances.running():
        with suppress(TandemError):  # its watchdog turns the gate off once it answers
            gate.order(instance, None)
