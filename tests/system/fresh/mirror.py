"""A signed Debian mirror in a folder, made of the real packages of Suricata's root."""

import hashlib
import shutil
import subprocess
import tempfile
from email.utils import formatdate
from pathlib import Path

from appliance.functions.engines.suricata import debian_root
from appliance.host import commands, system_packages
from roots import CACHE, REPOSITORY

SUITES = ("trixie", "trixie-updates", "trixie-backports")

_DOWNLOAD = """
source scripts/debian.sh
work=$1 pool=$2
shift 2
mkdir -p "$work"/{sources,lists/partial}
{
    source_entry 'deb deb-src' "$(mirror_of "$codename")" trixie-backports
    source_entry deb "$(mirror_of "$codename")" 'trixie trixie-updates'
    source_entry deb "$(mirror_of "$codename-security")" trixie-security
} >"$work/sources/debian.sources"
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$work/sources"
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User=root)
cd "$pool"
"${apt[@]}" update
"${apt[@]}" download "$@"
"${apt[@]}" source --download-only --only-source suricata/trixie-backports
"""


def _originals():
    listing = system_packages.run_script("fetch-suricata", "--list")
    pool = CACHE / f"suricata-{hashlib.sha256(listing.encode()).hexdigest()[:8]}"
    if not pool.exists():
        wanted = map("=".join, debian_root.parse(listing).items())
        (draft := pool.with_suffix(".draft")).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            command = ["bash", "-ec", _DOWNLOAD, "download", work, draft, *wanted]
            subprocess.run(command, cwd=REPOSITORY, check=True)
        draft.rename(pool)
    return pool


class Mirror:
    def __init__(self, folder):
        self.folder = folder
        self._keys = Path(tempfile.mkdtemp(prefix="keys-"))
        shutil.copytree(_originals(), folder / "pool")
        self._gpg("--passphrase", "", "--quick-generate-key", "Test mirror", "ed25519", "sign")
        self._gpg("--output", folder / "keyring.gpg", "--export")
        self._publish()

    def close(self):
        commands.run("gpgconf", "--homedir", str(self._keys), "--kill", "gpg-agent")
        shutil.rmtree(self._keys)

    def environment(self, seen_at=None):
        folder = seen_at or self.folder
        return {
            "TANDEM_DEBIAN_MIRROR": f"file:{folder}",
            "TANDEM_DEBIAN_KEYRING": f"{folder}/keyring.gpg",
        }

    def rebuild(self, package, suffix, spoil=None):
        """Publish the package with a later version, which it returns."""
        [deb] = (self.folder / "pool").glob(f"{package}_*.deb")
        version = commands.run("dpkg-deb", "--field", str(deb), "Version").strip()
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree")
            commands.run("dpkg-deb", "--raw-extract", str(deb), str(tree))
            control = (tree / "DEBIAN/control").read_text()
            fields = f"\nVersion: {version}{suffix}\n"
            fields += "" if "\nSource: " in control else f"Source: {package} ({version})\n"
            (tree / "DEBIAN/control").write_text(control.replace(f"\nVersion: {version}\n", fields))
            if spoil:
                spoil(tree)
            commands.run("dpkg-deb", "-Znone", "--build", str(tree), str(deb))
        self._publish()
        return version + suffix

    def _gpg(self, *arguments):
        commands.run("gpg", "--homedir", str(self._keys), "--batch", "--yes", *map(str, arguments))

    def _publish(self):
        def scan(tool):
            return commands.run("env", f"--chdir={self.folder}", tool, "pool")

        indexes = {
            "main/binary-amd64/Packages": scan("dpkg-scanpackages"),
            "main/source/Sources": scan("dpkg-scansources"),
        }
        for suite in SUITES:
            folder = self.folder / "dists" / suite
            lines = [f"Codename: {suite}", f"Suite: {suite}", f"Date: {formatdate(usegmt=True)}"]
            lines += ["Architectures: amd64", "Components: main", "SHA256:"]
            for name, text in indexes.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content := text.encode())
                lines.append(f" {hashlib.sha256(content).hexdigest()} {len(content)} {name}")
            (folder / "Release").write_text("\n".join([*lines, ""]))
            self._gpg("--output", folder / "InRelease", "--clearsign", folder / "Release")
