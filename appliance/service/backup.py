"""Saves all that users have stored into one file, and puts it back.

A backup is a gzipped tar of regular files. The first is manifest.json, with the format's version
and each other file's checksum. The rest lie under state/ and settings/.
"""

import hashlib
import io
import os
import re
import shutil
import sqlite3
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from appliance.alerts import eve, store
from appliance.cluster import identity
from appliance.core import database, files, paths, release, settings
from appliance.core.errors import BadInputError, TandemError
from appliance.core.models import Model
from appliance.events import store as event_store
from appliance.events.store import EventSettings
from appliance.forwarding import store as forwarding_store
from appliance.host import privileges, web_user
from appliance.runtime import instance as instances
from appliance.service import chains, deployments

FORMAT = 1
MANIFEST = "manifest.json"
MANIFEST_MAX = 16 << 20
FILES_MAX = 20_000
ALERTS = "state/web/alerts.db"
FORWARDING = "state/web/forwarding.db"
DATABASES = {
    "state/rules.db": "rules",
    "state/chains.db": "chains",
    "state/web/accounts.db": "accounts",
    FORWARDING: "forwarding",  # before the alerts, so that no position is past their end
    ALERTS: "alerts",
}

_FOLDERS = ("state/chains", "state/applied", "settings/chains")
_LOG = re.compile(r"state/alerts/[\w-]+/[\w.-]+\.jsonl", re.ASCII)
_SETTINGS = "settings/settings.yaml"
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, ValidationError)


class Entry(BaseModel):
    size: int
    sha256: str
    offset: int = 0
    """Where in an alert log its bytes begin."""


class Manifest(BaseModel):
    format: int
    tandem: str = ""
    created: float = 0
    with_alerts: bool = False
    files: dict[str, Entry] = {}
    event_settings: EventSettings | None = None
    """Records and drops are many and short-lived, so a backup has only their retention."""


class Saved(Model):
    files: list[str]
    warnings: list[str]


class Restored(Model):
    files: list[str]
    set_aside: Path | None
    """The folder with what this host had stored."""


def _place(name: str) -> Path:
    if name == _SETTINGS:
        return settings.path()
    top, _, rest = name.partition("/")
    return (paths.state_dir() if top == "state" else settings.path().parent) / rest


def _sha256(path: Path, offset: int = 0) -> str:
    with path.open("rb") as file:
        file.seek(offset)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _not_a_link(path: Path) -> Path:
    """The web UI's user owns some of the databases."""
    if path.is_symlink():
        raise TandemError(f"{path} is a link. Put the file itself there")
    return path


def _event_settings() -> EventSettings | None:
    if not _not_a_link(event_store.path()).exists():
        return None
    with event_store.connect() as db:
        return event_store.settings(db)


def _copy_database(name: str, draft: Path, with_alerts: bool) -> None:
    """As of one moment, though others may be writing it."""
    with database.connect(_not_a_link(_place(name)), DATABASES[name]) as db:
        if name != ALERTS or with_alerts:
            db.execute("VACUUM INTO ?", (str(draft),))
            if name == FORWARDING and not with_alerts:
                with database.connect(draft, "forwarding") as copy:
                    forwarding_store.forget_positions(copy)
            return
        with database.connect(draft, "alerts") as empty:
            store.set_fact(empty, "settings", store.fact(db, "settings", {}))


def _copy_log(log: Path, draft: Path) -> int:
    with log.open("rb") as source, draft.open("wb") as target:
        offset = source.seek(eve.first_data(source.fileno()))
        shutil.copyfileobj(source, target)
    return offset


def _drafts(scratch: Path, with_alerts: bool) -> Iterator[tuple[str, Path, int]]:
    """The logs come after the alert store, so they hold all that it has not yet read."""
    plain = [_SETTINGS] + [
        f"{folder}/{path.relative_to(_place(folder))}"
        for folder in _FOLDERS
        for path in sorted(_place(folder).rglob("*"))
    ]
    logs = sorted(paths.alerts_dir().glob("*/*.jsonl")) if with_alerts else []
    names = [*DATABASES, *plain, *(f"state/alerts/{log.parent.name}/{log.name}" for log in logs)]
    for number, name in enumerate(each for each in names if _place(each).is_file()):
        if number == FILES_MAX:
            raise TandemError(f"a backup holds up to {FILES_MAX:,} files. Remove some")
        draft, offset = scratch / str(number), 0
        if name in DATABASES:
            _copy_database(name, draft, with_alerts)
        elif _LOG.fullmatch(name):
            offset = _copy_log(_place(name), draft)
        else:
            shutil.copyfile(_place(name), draft)
        yield name, draft, offset


def _left_out() -> Iterator[str]:
    if identity.is_member():  # a copy of its keys and etcd's data could vote a second time
        yield "a backup does not hold this host's membership. After a restore, join again"
    for live in (deployments.of(each) for each in chains.running() if each.record.ready):
        if live.source and not any(live.source.is_relative_to(_place(f)) for f in _FOLDERS):
            yield f"{live.name} runs from {live.source}, which a backup does not hold"


def save(out: Path, with_alerts: bool) -> Saved:
    """Chains may run meanwhile. A backup that fails leaves an earlier `out` as it was."""
    privileges.require_root("A backup")
    if out.is_dir() or not out.absolute().parent.is_dir():
        raise BadInputError(f"{out}: name a file in a folder that exists, like tandem.tar.gz")
    with tempfile.TemporaryDirectory(prefix=".tandem-", dir=out.absolute().parent) as scratch:
        drafts = list(_drafts(Path(scratch), with_alerts))
        manifest = Manifest(
            format=FORMAT, tandem=release.version(), created=time.time(), with_alerts=with_alerts
        )
        manifest.event_settings = _event_settings()
        for name, draft, offset in drafts:
            size = draft.stat().st_size
            manifest.files[name] = Entry(size=size, sha256=_sha256(draft), offset=offset)
        (Path(scratch) / MANIFEST).write_text(manifest.model_dump_json())
        with files.replacing(out) as packed:
            packed.touch(0o600)
            with (
                packed.open("wb") as file,
                tarfile.open(MANIFEST, "w:gz", file, compresslevel=3) as archive,
            ):
                for name, draft, _ in [(MANIFEST, Path(scratch) / MANIFEST, 0), *drafts]:
                    draft.chmod(0o600)
                    archive.add(draft, name)
    return Saved(files=list(manifest.files), warnings=list(_left_out()))


def _is_known(name: str) -> bool:
    path = PurePosixPath(name)
    inside = any(path.parent.is_relative_to(folder) for folder in _FOLDERS)
    plain = str(path) == name and ".." not in path.parts and "\0" not in name
    return plain and bool(inside or name in (*DATABASES, _SETTINGS) or _LOG.fullmatch(name))


def _read_manifest(archive: tarfile.TarFile) -> Manifest:
    first = archive.next()
    if not first or first.name != MANIFEST or not first.isfile() or first.size > MANIFEST_MAX:
        raise ValueError("it is not a backup of Tandem. Give a file from `tandem backup`")
    text = (archive.extractfile(first) or io.BytesIO()).read()
    if (found := re.match(rb'\{"format": ?(\d{1,9})', text)) and int(found[1]) > FORMAT:
        raise ValueError("it is from a later release of Tandem. Install that one")
    manifest = Manifest.model_validate_json(text)
    if len(manifest.files) > FILES_MAX:
        raise ValueError(f"it lists over {FILES_MAX:,} files. Do not trust it")
    if strange := [name for name in manifest.files if not _is_known(name)]:
        raise ValueError(f"it holds {strange[0][:80]!r}, which no backup does. Do not trust it")
    size = sum(abs(each.size) for each in manifest.files.values())
    if size > shutil.disk_usage(paths.state_dir()).free:
        raise ValueError(f"it needs {size >> 20:,} MB in {paths.state_dir()}. Make room")
    return manifest


def _unpack(source: Path, stage: Path) -> Manifest:
    with tarfile.open(source, "r|*") as archive:
        manifest = _read_manifest(archive)
        for name, entry in manifest.files.items():
            member = archive.next()
            if (
                not member
                or (member.name, member.size) != (name, entry.size)
                or not member.isfile()
            ):
                raise EOFError
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            with (stage / name).open("wb") as file:
                file.seek(entry.offset)
                shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
            if _sha256(stage / name, entry.offset) != entry.sha256:
                raise EOFError
    return manifest


def _adapt(stage: Path, manifest: Manifest) -> None:
    """To this release's schemas, and this host's files."""
    for name in manifest.files.keys() & DATABASES.keys():
        with closing(sqlite3.connect(stage / name)) as plain:
            plain.execute("PRAGMA journal_mode = WAL")
        with database.connect(stage / name, DATABASES[name]) as db:
            if name == ALERTS:
                places = {
                    log: place | {"inode": (stage / "state/alerts" / log).stat().st_ino}
                    for log, place in store.fact(db, "logs", {}).items()
                    if f"state/alerts/{log}" in manifest.files
                }
                store.set_fact(db, "logs", places)


def _present(with_alerts: bool) -> list[str]:
    """What a restore takes the place of. Alerts stay, unless the backup has its own."""
    databases = [name for name in DATABASES if with_alerts or name != ALERTS]
    names = [name + end for name in databases for end in ("", "-wal", "-shm")]
    names += [*_FOLDERS, _SETTINGS, *(["state/alerts"] if with_alerts else [])]
    found = ((name, _place(name)) for name in names)
    return [name for name, at in found if at.is_file() or (at.is_dir() and any(at.iterdir()))]


def _give_to_web_user(file: Path) -> None:
    for path in (file, file.parent):
        os.chown(path, web_user.user(), web_user.user(), follow_symlinks=False)


def _restore_event_settings(wanted: EventSettings) -> None:
    web_user.folder().mkdir(mode=0o700, exist_ok=True)
    with database.connect(_not_a_link(event_store.path()), "events") as db:
        event_store.configure(db, wanted)
    _give_to_web_user(event_store.path())


def _put_in_place(stage: Path, name: str) -> None:
    target = _place(name)
    if target.exists():  # the alert store that stays takes only the settings
        with database.connect(stage / name, "alerts") as theirs, store.connect() as ours:
            store.set_fact(ours, "settings", store.fact(theirs, "settings", {}))
        return
    is_public = name.startswith("settings/")
    target.parent.mkdir(mode=0o755 if is_public else 0o700, parents=True, exist_ok=True)
    (stage / name).chmod(0o644 if is_public else 0o600)
    shutil.move(stage / name, target)
    if target.parent == web_user.folder():
        _give_to_web_user(target)


def restore(source: Path, replace: bool) -> Restored:
    """Nothing changes until all of it has been checked. What it replaces is set aside."""
    privileges.require_root("A restore")
    if identity.is_member():
        cause = "this host is a member of a cluster, so its chains come from the cluster"
        raise TandemError(cause, "Run `tandem cluster leave` first")
    (lock := paths.state_dir() / "serving").mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(instances.locked(lock))
        except instances.BusyError:
            raise TandemError("`tandem serve` is running. Stop it first") from None
        if chains.running():
            raise TandemError("chains are up. Run `tandem down` first")
        stage = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=paths.state_dir())))
        try:
            manifest = _unpack(source, stage)
            _adapt(stage, manifest)
        except (*_DAMAGE, sqlite3.DatabaseError, OverflowError):
            raise BadInputError(f"{source}: it is damaged, cut short, or not a backup") from None
        except (ValueError, FileNotFoundError, IsADirectoryError) as error:
            raise BadInputError(f"{source}: {getattr(error, 'strerror', error)}") from None
        present, aside = _present(manifest.with_alerts), None
        if present and not replace:
            raise BadInputError(f"{_place(present[0])} exists. Use --replace to set it aside")
        if present:
            aside = Path(tempfile.mkdtemp(prefix="before-restore-", dir=paths.state_dir()))
            for name in present:
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(_place(name), aside / name)
        for name in manifest.files:
            _put_in_place(stage, name)
        if manifest.event_settings:
            _restore_event_settings(manifest.event_settings)
    return Restored(files=list(manifest.files), set_aside=aside)
