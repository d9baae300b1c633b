"""Runs Debian's etcd for a member, as a user that has nothing else."""

import os
import shutil
import subprocess
from pathlib import Path

from appliance.cluster import identity, members
from appliance.cluster.certificates import Authority
from appliance.cluster.identity import Identity, endpoint
from appliance.core import files
from appliance.core.errors import TandemError
from appliance.host import privileges, system_packages

PROGRAM = Path("/usr/bin/etcd")

HEARTBEAT_MS, ELECTION_MS = 250, 2500
"""Longer than etcd's own, since pollers keep a host's cores busy and no packet waits for this."""
REVISIONS_KEPT = 1000


def require() -> None:
    if not PROGRAM.exists():
        cure = system_packages.cure(["etcd-server"], "cluster")
        raise TandemError("a member needs etcd, which is not installed", cure)


def folder() -> Path:
    """etcd starts in it, and can reach nothing above it."""
    return identity.folder() / "etcd"


def _user() -> int:
    user = privileges.usable(privileges.FIRST_USER - 2)
    return user - 1 if user == privileges.NOBODY else user  # which the web UI then has


def _give(name: str, content: bytes) -> None:
    """For etcd to read, and not to change. A restart needs no room on the disk."""
    path = folder() / name
    if not path.exists() or path.read_bytes() != content:
        with files.replacing(path) as draft:
            draft.touch(0o600)
            draft.write_bytes(content)
            os.chown(draft, 0, _user())
            draft.chmod(0o640)


def revoke(own: Identity, serials: list[int]) -> None:
    """etcd reads the list for each new connection."""
    _give("revoked.crl", Authority.of(own).revocations(serials))


def prepare(own: Identity) -> None:
    data = folder() / "data"
    data.mkdir(parents=True, exist_ok=True)
    for path, owner, mode in ((folder(), 0, 0o750), (data, _user(), 0o700)):
        os.chown(path, owner, _user())
        path.chmod(mode)
    for each in (own.authority, own.certificate, own.key):
        _give(each.name, each.read_bytes())
    if not (folder() / "revoked.crl").exists():
        revoke(own, members.roster().revoked)


def has_data() -> bool:
    return any((folder() / "data" / "member" / "wal").glob("*.wal"))


def erase() -> None:
    shutil.rmtree(folder(), ignore_errors=True)


def _settings(own: Identity) -> dict[str, object]:
    client_url = f"https://{endpoint(own.address, own.etcd_client_port)}"
    first = own.first_peers | {own.name: own.etcd_peer_url}
    return {
        "name": own.name,
        "data-dir": "data",
        "listen-peer-urls": own.etcd_peer_url,
        "initial-advertise-peer-urls": own.etcd_peer_url,
        "listen-client-urls": client_url,
        "advertise-client-urls": client_url,
        "initial-cluster": ",".join(f"{name}={url}" for name, url in first.items()),
        "initial-cluster-state": "existing" if own.first_peers else "new",
        "initial-cluster-token": own.cluster,
        "cert-file": own.certificate.name,
        "key-file": own.key.name,
        "client-cert-auth": "true",
        "trusted-ca-file": own.certificate.name,  # so this member is its only client
        "peer-cert-file": own.certificate.name,
        "peer-key-file": own.key.name,
        "peer-client-cert-auth": "true",
        "peer-trusted-ca-file": own.authority.name,
        "peer-crl-file": "revoked.crl",
        # A host with several addresses may not connect from the one in its certificate.
        "experimental-peer-skip-client-san-verification": "true",
        "heartbeat-interval": HEARTBEAT_MS,
        "election-timeout": ELECTION_MS,
        "pre-vote": "true",
        # It would refuse a learner while any member is down. `admission` guards the quorum.
        "strict-reconfig-check": "false",
        "auto-compaction-mode": "revision",
        "auto-compaction-retention": REVISIONS_KEPT,
        "snapshot-count": 5000,
        "max-snapshots": 2,
        "max-wals": 2,
        "logger": "zap",
        "log-outputs": "stderr",
        "log-level": "warn",
    }


def start(own: Identity, alone: bool = False) -> subprocess.Popen[bytes]:
    """It dies with the calling thread, which must read its output.

    `alone` makes it forget every other member, for good.
    """
    require()
    prepare(own)
    user = str(_user())
    unprivileged = ["--reuid", user, "--regid", user, "--clear-groups", "--no-new-privs"]
    settings = _settings(own) | ({"force-new-cluster": "true"} if alone else {})
    flags = [f"--{name}={value}" for name, value in settings.items()]
    return subprocess.Popen(
        ["setpriv", *unprivileged, "--pdeathsig", "KILL", PROGRAM, *flags],
        cwd=folder(),
        env={"PATH": os.defpath},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
