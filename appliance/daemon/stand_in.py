"""Lets a command read the stores, and fill them while `tandem serve` is not there to do it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from appliance.alerts import store as alert_store
from appliance.core import paths, progress
from appliance.core.database import Connection
from appliance.core.rpc import Client
from appliance.daemon import ingest
from appliance.daemon.event_ingest import EventIngest
from appliance.daemon.log_reading import LogReader
from appliance.daemon.rpc import server
from appliance.events import store as event_store
from appliance.host import privileges, web_user

_OPERATIONS = ("log_sizes", "open_log", "note_taken", "note_unreadable", "trim_logs")


class Stores:
    def __init__(self, events: Connection, alerts: Connection, with_alerts: bool) -> None:
        self.events, self.alerts = events, alerts
        self._readers: list[LogReader] = [EventIngest(events, alerts, Client())]
        if with_alerts:
            self._readers.insert(0, ingest.Ingest(alerts, Client()))

    def catch_up(self) -> None:
        """With what the logs hold now. So it ends even in a storm."""
        for reader in () if ingest.is_running() else self._readers:
            start = reader.bytes_read
            total = sum(max(0, each) for each in reader.waiting().values())
            while reader.work() and (done := reader.bytes_read - start) <= total:
                progress.stage(f"Storing the logs of {reader.KIND}", done, total)


@contextmanager
def stores(with_alerts: bool) -> Iterator[Stores]:
    """The process becomes the stores' owner for good. Call this before any thread starts."""
    nearest = next(each for each in (paths.state_dir() / "web").parents if each.exists())
    if not os.access(nearest, os.W_OK):
        privileges.require_root("Reading events")
    server.start_in_child((*_OPERATIONS, "fail_open_periods"))
    web_user.enter()
    with event_store.connect() as events, alert_store.connect() as alerts:
        yield Stores(events, alerts, with_alerts)
