"""Stores the events logs, and tells the alert store of the other side of each NAT."""

from collections.abc import Callable

from appliance.alerts import store as alert_store
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.rpc import Client
from appliance.daemon.log_reading import LogReader
from appliance.events import records, retention, store, translations
from appliance.events.store import EventSettings

FRONT_LEAD = 4
"""A front end's log may have so many turns for each of a worker's. It tells of translations, and
the records that are stored before theirs must be indexed again."""
ALERTS_AT_ONCE = 50_000

_TRANSLATED = "alerts translated"


class EventIngest(LogReader):
    KIND = "events"

    def __init__(self, db: Connection, alerts: Connection, controller: Client) -> None:
        super().__init__(db, controller)
        self._alerts = alerts
        db.execute("PRAGMA secure_delete = FAST")  # or each page that is freed is written too

    def _limits(self) -> EventSettings:
        return store.limits(self._db)

    def _expire(self) -> bool:
        return retention.expire(self._db)

    def _prepare(self, name: str, lines: list[bytes]) -> Callable[[], int]:
        chain = name.partition("/")[0]
        parsed = [records.parse(chain, line) for line in lines if line]
        found = [each for each in parsed if each]

        def add() -> int:
            alert_store.translate(self._alerts, store.add(self._db, found))
            alert_store.add_to_total(self._db, "unreadable", len(parsed) - len(found))
            return len(parsed) - len(found)

        return add

    def _translate_new_alerts(self) -> bool:
        """Those that came after their connection's translation. True if more wait."""
        done, last = alert_store.fact(self._db, _TRANSLATED, 0), alert_store.last_id(self._alerts)
        if done == last:
            return False
        done = done if done < last else 0  # the alert store is another one, as after a restore
        end = min(last, done + ALERTS_AT_ONCE)
        known = translations.of(self._db, alert_store.flow_ids(self._alerts, done, end))
        alert_store.translate(self._alerts, known, done)
        with database.transaction(self._db):
            alert_store.set_fact(self._db, _TRANSLATED, end)
        return end < last

    def _priority(self, name: str) -> int:
        return super()._priority(name) - FRONT_LEAD * name.endswith("/front.jsonl")

    def turn(self) -> bool:
        return self._translate_new_alerts() | super().turn()
