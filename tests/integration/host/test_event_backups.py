"""What a backup has of the event store."""

import tarfile

from appliance.events import store
from appliance.events.store import EventSettings
from appliance.host import web_user
from appliance.service import backup
from event_records import query, write


def test_a_backup_has_the_retention_and_no_records(own_state, tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "etc/settings.yaml"))
    write("front", query("example.org"))
    with store.connect() as db:
        store.configure(db, wanted := EventSettings(keep_days=2, keep_mb=100))
    backup.save(file := tmp_path / "all.tar.gz", with_alerts=True)
    with tarfile.open(file) as archive:
        assert not [name for name in archive.getnames() if "events" in name]
    monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / "other"))
    backup.restore(file, replace=False)
    with store.connect() as db:
        assert store.settings(db) == wanted
    assert store.path().stat().st_uid == web_user.user()
