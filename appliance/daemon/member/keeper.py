"""The controller's part: on a member, it keeps the daemon running."""

import logging
import time
from contextlib import suppress

from appliance.cluster import daemon_process, identity
from appliance.runtime import instance as instances
from appliance.runtime.supervisor import Backoff

_log = logging.getLogger(__name__)


class Keeper:
    def __init__(self) -> None:
        self._backoff = Backoff()

    def _start(self) -> None:
        # A `tandem cluster` command may be at work, or have just taken the host out.
        with suppress(instances.BusyError, FileNotFoundError), instances.locked(identity.folder()):
            if daemon_process.is_outdated():
                daemon_process.stop()
            if identity.is_member() and not daemon_process.running():
                self._backoff.start(time.monotonic())
                daemon_process.start()
                _log.info("the daemon of this cluster member has been started")

    def tend(self) -> None:
        if not identity.is_member():
            return
        if daemon_process.running() and not daemon_process.is_outdated():
            return
        if self._backoff.due is None and self._backoff.started > 0:
            self._backoff.died(time.monotonic())
        if (self._backoff.due or 0) <= time.monotonic():
            self._start()
