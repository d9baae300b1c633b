"""What a retention would delete from the alert store now. It follows store.expire()."""

import time

from pydantic import Field

from appliance.alerts import store
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.models import Model


class AlertLoss(Model):
    alerts: int
    comments: int = Field(description="Those on these alerts, which go with them.")
    stored: int = Field(description="How many alerts there are now.")
    is_estimate: bool = Field(description="True if the size decides, since alerts differ in size.")


def loss(db: Connection, keep_days: float, keep_mb: int) -> AlertLoss:
    def number(query: str, *values: int) -> int:
        return int(db.execute(query, values).fetchone()[0])

    with database.snapshot(db):
        stored = number("SELECT total(count) FROM counts WHERE span = ?", store.SPANS[0])
        oldest_kept = int((time.time() - keep_days * 86400) * store.SECOND)
        too_old = number("SELECT count(*) FROM alerts WHERE time < ?", oldest_kept)
        fitting = stored * store.room_for_tables(keep_mb) // store.size_bytes(db)
        if is_estimate := stored - fitting > too_old:
            query = "SELECT time + 1 FROM alerts ORDER BY time LIMIT 1 OFFSET ?"
            oldest_kept = number(query, stored - fitting - 1)
        comments = number(
            "SELECT count(*) FROM comments CROSS JOIN alerts ON alerts.id = alert "
            "WHERE alerts.time < ?",
            oldest_kept,
        )
    return AlertLoss(
        alerts=max(too_old, stored - fitting),
        comments=comments,
        stored=stored,
        is_estimate=is_estimate,
    )
