"""The first release's two forwarders are the targets named `syslog` and `file`.

Its settings keys show and change those two, for as long as the keys can describe them.
"""

from appliance.alerts import store as alert_store
from appliance.alerts.store import Settings
from appliance.core import database
from appliance.forwarding import store, targets
from appliance.forwarding.model import ALERT, Cursor, Target

_NAMES = ("syslog", "file")
_OFF = {"syslog_host": "", "file": False}
_MESSAGE_BYTES = {"udp": 8000, "tcp": 1 << 20}


def _described(settings: Settings) -> dict[str, Target]:
    found = {"file": Target(protocol="file", kinds=[ALERT])} if settings.file else {}
    if settings.syslog_host:
        found["syslog"] = Target(
            protocol=settings.syslog_protocol,
            kinds=[ALERT],
            host=settings.syslog_host,
            port=settings.syslog_port,
            message_bytes=_MESSAGE_BYTES[settings.syslog_protocol],
        )
    return found


def _present() -> dict[str, Target]:
    protocols = {"syslog": ("udp", "tcp"), "file": ("file",)}
    with store.connect() as db:
        found = {name: each.settings for name, each in store.every(db).items()}
    return {name: each for name, each in found.items() if each.protocol in protocols.get(name, ())}


def adopt() -> None:
    """Moves forwarders out of the alert store, with their positions. It may be cut short, and run
    again."""
    with alert_store.connect() as alerts:
        if not (described := _described(alert_store.settings(alerts))):
            return
        with database.transaction(alerts), store.connect() as db:
            for name, target in described.items():
                place = alert_store.fact(alerts, f"forwarded to {name}", None)
                start = Cursor(id=place["id"] if place else alert_store.last_id(alerts))
                with database.transaction(db):
                    store.put(db, name, target, "", {ALERT: start})
            off = alert_store.settings(alerts).model_copy(update=_OFF)
            alert_store.set_fact(alerts, "settings", off.model_dump())
            for name in _NAMES:
                alerts.execute("DELETE FROM facts WHERE name = ?", (f"forwarded to {name}",))


def settings() -> Settings:
    """The alert store's, with the keys of the two forwarders."""
    present = _present()
    keys: dict[str, object] = {"file": "file" in present}
    if syslog := present.get("syslog"):
        host, port = syslog.peer
        keys |= {"syslog_host": host, "syslog_port": port, "syslog_protocol": syslog.protocol}
    with alert_store.connect() as db:
        return alert_store.settings(db).model_copy(update=keys)


def configure(wanted: Settings) -> None:
    """What the keys cannot say of a target, such as its kinds, stays as it is."""
    described, present = _described(wanted), _present()
    for name in present.keys() - described.keys():
        targets.remove(name)
    for name, target in described.items():
        before, kept = present.get(name), {"kinds", "file_mb"}
        if before and before.protocol == target.protocol:
            kept.add("message_bytes")
        unchanged = before.model_dump(include=kept) if before else {}
        targets.save(name, target.model_copy(update=unchanged))
    with alert_store.connect() as db:
        alert_store.set_fact(db, "settings", wanted.model_copy(update=_OFF).model_dump())
