"""Debian's packages for an image, from the mirrors that this host's apt uses."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.host import commands
from appliance.images import cache

SUITE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

_UNWANTED = [
    *("path-exclude=/usr/share/doc/*", "path-include=/usr/share/doc/*/copyright"),
    *(f"path-exclude=/usr/share/{name}/*" for name in ("info", "lintian", "locale", "man")),
]


@dataclass(frozen=True)
class Root:
    """An unpacked system. It is shared between builds, so copy it before changing it."""

    tree: Path
    packages: dict[str, str]
    """Their versions, by name."""


def _mirrors() -> dict[str, str]:
    """By suite."""
    listing = commands.run(
        *("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI) $(ORIGIN)"),
        *("Component: main", "Identifier: Packages"),
    )
    found: dict[str, str] = {}
    for suite, mirror, origin in re.findall(r"^(\S+) (\S+) (.*)", listing, re.M):
        if suite.startswith(SUITE) and origin == "Debian":
            found.setdefault(suite, mirror)
    if SUITE not in found:
        raise TandemError(
            f"images are built on Debian 12, and apt here knows no mirror for {SUITE}. Run "
            "`apt-get update`, or build the images on Debian 12 and copy them here"
        )
    return found


class Archive:
    """An apt of our own, with nothing installed. It changes nothing in the host's."""

    def __init__(self, components: str = "main") -> None:
        self._folder = paths.cache_dir() / "apt"
        for name in ("lists/partial", "archives/partial", "none"):
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        self._sources = self._folder / "sources.list"
        with cache.locked("apt"):
            self._sources.write_text(
                "".join(
                    f"deb [arch=amd64 signed-by={KEYRING}] {mirror} {suite} {components}\n"
                    for suite, mirror in sorted(_mirrors().items())
                )
            )
        self._apt("apt-get", "-qq", "update")
        self._apt("apt-get", "-qq", "autoclean")

    def _apt(self, *command: str, root: Root | None = None) -> str:
        options = {
            "Dir::Etc::SourceList": self._sources,
            "Dir::Etc::SourceParts": self._folder / "none",
            "Dir::Etc::Preferences": "/dev/null",
            "Dir::Etc::PreferencesParts": self._folder / "none",
            "Dir::State": self._folder,
            "Dir::State::status": root.tree / "var/lib/dpkg/status" if root else "/dev/null",
            "Dir::Cache": self._folder,
            "Dir::Cache::pkgcache": self._folder / "pkgcache.bin",
            "Dir::Cache::srcpkgcache": self._folder / "srcpkgcache.bin",
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
        }
        settings = self._folder / "apt.conf"
        with cache.locked("apt"):
            settings.write_text(
                "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
                + "".join(f'{name} "{value}";\n' for name, value in options.items())
            )
            within = ("env", f"--chdir={self._folder / 'archives'}", "LC_ALL=C")
            return commands.run(*within, command[0], "-c", str(settings), *command[1:])

    def offers(self, packages: Iterable[str]) -> set[str]:
        listing = self._apt("apt-cache", "madison", *packages)
        return {line.split()[0] for line in listing.splitlines()}

    def resolve(self, packages: Iterable[str], root: Root | None = None) -> dict[str, str]:
        """The versions that these would bring into `root`. Each is NAME, NAME=VERSION, NAME/SUITE
        or the absolute path of a .deb."""
        plan = self._apt("apt-get", "--simulate", "install", *packages, root=root)
        return dict(sorted(re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+) ", plan, re.M)))

    def download(self, versions: dict[str, str], folder: Path) -> list[Path]:
        """Copy exactly these packages of Debian's into a new folder."""
        folder.mkdir(parents=True)
        store = self._folder / "archives"
        files = {
            f"{name}={version}": f"{name}_{version.replace(':', '%3a')}_*.deb"
            for name, version in versions.items()
        }
        if missing := [each for each, pattern in files.items() if not any(store.glob(pattern))]:
            self._apt("apt-get", "-qq", "download", *missing)
        return [Path(shutil.copy(next(store.glob(each)), folder)) for each in files.values()]

    def bootstrap(self, kind: str, packages: list[str], variant: str = "essential") -> Root:
        """A system with these packages. It is made again when any of them has a new version."""

        def make(draft: Path) -> None:
            self.download(versions, draft / "debs")
            # Made away from the cache, which apt's own user cannot enter.
            with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
                Path(scratch).chmod(0o711)
                command = [
                    *("unshare", "--mount", "mmdebstrap", "--mode=root", f"--variant={variant}"),
                    *(f"--include={package}" for package in packages),
                    *(f"--dpkgopt={option}" for option in [*_UNWANTED, "force-unsafe-io"]),
                    *(f"--aptopt={line}" for line in _host_acquire_settings()),
                    '--setup-hook=mkdir -p "$1/var/cache/apt/archives"',
                    f"--setup-hook=sync-in '{draft}/debs' /var/cache/apt/archives",
                    "--skip=download/empty",
                    *(SUITE, f"{scratch}/root", str(self._sources)),
                ]
                result = subprocess.run(command, capture_output=True, text=True, errors="replace")
                if result.returncode != 0:
                    said = "\n".join(result.stderr.splitlines()[-15:])
                    raise TandemError(f"mmdebstrap failed. It said:\n{said}")
                commands.run("mv", f"{scratch}/root", str(draft))
            shutil.rmtree(draft / "debs")
            # Nothing of the host that built it: not its mirrors, proxies, name or resolver.
            for pattern in ("apt/sources.list", "apt/sources.list.d/*", "apt/apt.conf.d/99mm*"):
                for path in (draft / "root/etc").glob(pattern):
                    path.unlink()
            for name in ("etc/hostname", "etc/resolv.conf", "etc/dpkg/dpkg.cfg.d/99mmdebstrap"):
                (draft / "root" / name).unlink(missing_ok=True)
            (draft / "root/etc/dpkg/dpkg.cfg.d/small").write_text("\n".join([*_UNWANTED, ""]))

        packages = ["usr-is-merged", *packages]  # or Perl comes in, to merge it
        versions = self.resolve(["?essential", *packages])
        key = cache.digest(variant, packages, versions, Path(__file__))
        tree = cache.made(kind, key, make) / "root"
        listing = commands.run("dpkg-query", f"--admindir={tree}/var/lib/dpkg", "-W")
        return Root(tree, dict(re.findall(r"^([^\s:]+)\S*\t(\S+)", listing, re.M)))


def _host_acquire_settings() -> list[str]:
    """How the host reaches its mirrors: proxies, certificates and the like."""
    return [
        line
        for line in commands.run("apt-config", "dump", "--no-empty", "Acquire").splitlines()
        if re.match(r"Acquire::(https?::|Check-)", line, re.IGNORECASE)
    ]
