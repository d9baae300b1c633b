"""How long alerts and records are kept: what a change would delete, and making it."""

from pydantic import Field

from appliance.alerts import forecast as alert_forecast
from appliance.alerts import store as alert_store
from appliance.alerts.forecast import AlertLoss
from appliance.core import database
from appliance.core.errors import ConflictError
from appliance.events import forecast as event_forecast
from appliance.events import store as event_store
from appliance.events.forecast import RecordLoss
from appliance.events.store import KEEP_MB_MIN, EventSettings
from webui.api.routing import Body, route


class Retention(Body):
    keep_days: float = Field(ge=0.01, le=3650)
    keep_mb: int = Field(ge=KEEP_MB_MIN, le=1 << 24)


class RetentionChange(Retention):
    based_on: Retention | None = Field(
        default=None, description="Fail with 409 unless this is the present retention."
    )

    def wanted(self) -> Retention:
        return Retention(keep_days=self.keep_days, keep_mb=self.keep_mb)

    def check(self, present: alert_store.Settings | EventSettings) -> None:
        days, size = present.keep_days, present.keep_mb
        if self.based_on and (self.based_on.keep_days, self.based_on.keep_mb) != (days, size):
            raise ConflictError(
                f"someone else has changed this retention to {days:g} days and {size:,} MB, "
                "so nothing was saved"
            )


@route("GET", "/settings/alerts/loss", "admin")
def alert_loss(query: Retention) -> AlertLoss:
    """How many alerts and comments this retention would delete now. It changes nothing."""
    with alert_store.connect() as db:
        return alert_forecast.loss(db, query.keep_days, query.keep_mb)


@route("PUT", "/settings/alerts/retention", "admin")
def set_alert_retention(json: RetentionChange) -> Retention:
    """Change the retention of alerts, and no other setting."""
    with alert_store.connect() as db, database.transaction(db):
        json.check(present := alert_store.settings(db))
        alert_store.set_fact(db, "settings", present.model_dump() | json.wanted().model_dump())
    return json.wanted()


@route("GET", "/settings/events/loss", "admin")
def record_loss(query: Retention) -> RecordLoss:
    """How many records and drops this retention would delete now. It changes nothing."""
    with event_store.connect() as db:
        return event_forecast.loss(db, EventSettings(**query.model_dump()))


@route("PUT", "/settings/events/retention", "admin")
def set_record_retention(json: RetentionChange) -> Retention:
    """Change the retention of records and drops, unless someone else just has."""
    with event_store.connect() as db, database.transaction(db):
        json.check(event_store.settings(db))
        event_store.configure(db, EventSettings(**json.wanted().model_dump()))
    return json.wanted()
