"""A minimal Debian in a folder, entered through mount and process namespaces of its own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
CACHE = Path(os.environ.get("TANDEM_FRESH_CACHE", REPOSITORY / "build/fresh")).absolute()
"""Keeps each release's base, and the packages that apt downloads."""

# The first process of the namespace. Its mounts, and every other process, end when it does.
_INIT = """
set -e
mount --bind "$1" "$1"
cd "$1"
mount -t proc proc proc
mount -t tmpfs tmpfs run
mount --rbind /sys sys
mount --rbind /dev dev
mount --bind "$2" var/cache/apt/archives
echo ready
read -r _ || true
"""
_PASSED = ("http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT")
_CERTIFICATES = "/etc/host-certificates.crt"


def _mirror(suffix=""):
    """The one that this host uses."""
    ask = f'source scripts/debian.sh; mirror_of "$codename{suffix}"'
    found = subprocess.run(["bash", "-c", ask], cwd=REPOSITORY, capture_output=True, text=True)
    return found.stdout.strip()


def _base(release):
    archive = CACHE / f"{release}.tar"
    if not archive.exists():
        assert _mirror(), "apt knows no Debian mirror: run `apt-get update`"
        sources = [f"deb {_mirror()} {suite} main" for suite in (release, f"{release}-updates")]
        if security := _mirror("-security"):
            sources.append(f"deb {security} {release}-security main")
        draft = archive.with_suffix(".draft.tar")
        command = ["mmdebstrap", "--variant=apt", "--include=ca-certificates", release, draft]
        subprocess.run(["unshare", "--mount", *command, *sources], check=True)
        draft.replace(archive)
    return archive


@dataclass(frozen=True)
class Root:
    release: str
    folder: Path
    holder: int

    def path(self, inside):
        return self.folder / inside.lstrip("/")

    def save(self, archive):
        """Its mounts are in another namespace, so they are left out."""
        subprocess.run(["tar", "-cf", f"{archive}.draft", "-C", self.folder, "."], check=True)
        Path(f"{archive}.draft").replace(archive)

    def run(self, script, status=0, user="root"):
        """Returns all that it printed."""
        namespaces = Path(f"/proc/{self.holder}/ns")
        environment = {name: os.environ[name] for name in _PASSED if name in os.environ} | {
            "PATH": "/usr/local/bin:/usr/sbin:/usr/bin",
            "LANG": "C.UTF-8",
            "COLUMNS": "1000",
            "DEBIAN_FRONTEND": "noninteractive",
            "PIP_CERT": _CERTIFICATES,
        }
        result = subprocess.run(
            [
                *("nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children"),
                *("chroot", self.folder, "runuser", "-u", user, "--"),
                *("bash", "-ec", f"cd /srv; {script}"),
            ],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert "Traceback" not in result.stdout, result.stdout[-4000:]
        logs = (each.read_text()[-4000:] for each in self.folder.glob("home/*/venv/*.log"))
        assert result.returncode == status, "".join([result.stdout[-4000:], *logs])
        return result.stdout


@contextmanager
def fresh(release, saved=None):
    """`saved` is the archive of a root to begin with."""
    downloads = CACHE / f"debs-{release}"
    downloads.mkdir(parents=True, exist_ok=True)
    base = saved or _base(release)
    with tempfile.TemporaryDirectory(prefix="root-", dir=CACHE) as name:
        folder = Path(name)
        subprocess.run(["tar", "-xf", base, "-C", folder], check=True)
        for file in ("etc/resolv.conf", "etc/hosts"):
            shutil.copy(f"/{file}", folder / file)
        certificates = os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt")
        shutil.copy(certificates, f"{folder}{_CERTIFICATES}")
        (folder / "etc/dpkg/dpkg.cfg.d/fresh").write_text("force-unsafe-io\n")
        (folder / "etc/apt/apt.conf.d/fresh").write_text('APT::Get::Assume-Yes "true";\n')
        # As in any chroot, a package's service must not start on the host's network.
        (folder / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (folder / "usr/sbin/policy-rc.d").chmod(0o755)
        command = ["unshare", "--mount", "--pid", "--kill-child", "bash", "-c", _INIT, "init"]
        with subprocess.Popen(
            [*command, folder, downloads], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder:
            assert holder.stdout.readline() == b"ready\n"
            root = Root(release, folder, holder.pid)
            root.run("apt-get update")
            yield root
