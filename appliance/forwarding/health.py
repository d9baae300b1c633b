"""What `tandem status` says of forwarding."""

import os
import time

from appliance.core.errors import TandemError
from appliance.forwarding import store, to_file
from appliance.forwarding.store import Stored

FAILING_SECONDS = 30
"""A collector's restart is no news."""
LOSS_SECONDS = 86400


def _span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def _of(target: Stored, now: float) -> list[str]:
    outcome, found = target.outcome, []
    if outcome.failing_since and now - outcome.failing_since >= FAILING_SECONDS:
        found.append(
            f"forwarding to {target.name} has failed for {_span(now - outcome.failing_since)}: "
            f"{outcome.last_error}"
        )
    if outcome.last_loss and now - outcome.last_loss < LOSS_SECONDS:
        found.append(
            f"{target.position.lost:,} records expired before they were forwarded to "
            f"{target.name}, the latest {_span(now - outcome.last_loss)} ago. Keep records for "
            "longer, or send it fewer kinds of record"
        )
    return found


def warnings() -> list[str]:
    """It runs as root, so it makes no database: the web UI's user could not open it."""
    if not os.access(store.path(), os.R_OK):
        return []
    try:
        with store.connect() as db:
            targets = store.every(db).values()
    except TandemError as error:  # the chains' status is still wanted
        return [f"forwarding cannot be checked: {error}"]
    found = [line for each in targets for line in _of(each, time.time())]
    has_file = any(each.settings.protocol == "file" for each in targets)
    if has_file and to_file.folder().exists() and (closed := to_file.closed_folder()):
        found.append(
            "only root can reach the forwarded files. To let a collector read them, run `chmod "
            f"o+x {closed}`"
        )
    return found
