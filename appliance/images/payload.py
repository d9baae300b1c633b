"""Gathers all that a role adds to the base system."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from appliance import host, spool, suricata_root, unified2
from appliance.errors import TandemError
from appliance.images.debian import Archive
from appliance.site import GUEST_LIBRARIES, Cargo


def _roots(cargo: Cargo) -> dict[Path, Path]:
    """Folders in which a program has all of its own libraries. They are copied whole."""
    return {
        source: target for source, target in cargo.files.items() if suricata_root.is_root(source)
    }


def packages_in_roots(cargoes: Iterable[Cargo]) -> dict[str, str]:
    """Their versions, by name."""
    lists = (suricata_root.packages(root) for cargo in cargoes for root in _roots(cargo))
    return suricata_root.labelled(dict(item for each in lists for item in each.items()))


def _binaries(cargo: Cargo) -> Iterator[tuple[Path, Path]]:
    for source, target in cargo.files.items():
        if source in _roots(cargo):
            continue
        if source.is_dir():
            yield from ((each, target / each.name) for each in sorted(source.glob("*.so")))
        else:
            yield source, target


def _libraries(binary: Path) -> dict[str, Path]:
    """All that it loads on this host, by the names that it asks for."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, env={}).stdout
    if missing := re.findall(r"(\S+) => not found", listing):
        raise TandemError(f"{binary} needs {', '.join(missing)}. Install that on this host")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}


def _owners(libraries: dict[str, Path]) -> dict[str, str]:
    """The host's package for each of those that has one."""
    # dpkg knows a file by one of its two names, with /usr or without.
    names = {
        alias: name
        for name, path in libraries.items()
        for alias in (str(path.resolve()), str(path.resolve()).removeprefix("/usr"))
    }
    listing = subprocess.run(["dpkg-query", "-S", *names], capture_output=True, text=True).stdout
    found = re.findall(r"^([^\s:,]+)\S*: (/.*)", listing, re.M)
    return {names[path]: package for package, path in found if path in names}


def _copy(source: Path, target: Path, files: Path) -> Path:
    copy = files / target.relative_to("/")
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
    copy.chmod(0o755)
    return copy


def gather(archive: Archive, cargoes: list[Cargo], recipe: Path, folder: Path) -> list[str]:
    """Fill `folder` with files/, check and provision. Returns the packages to install.

    A library comes from Debian if Debian has it, so that it is listed and gets its updates.
    """
    binaries = dict(pair for cargo in cargoes for pair in _binaries(cargo))
    libraries = {name: path for each in binaries for name, path in _libraries(each).items()}
    owners = _owners(libraries)
    offered = archive.offers(set(owners.values()))
    binaries |= {
        path: GUEST_LIBRARIES / name
        for name, path in libraries.items()
        if owners.get(name) not in offered
    }
    files = folder / "files"
    for source, target in binaries.items():
        copy = _copy(source, target, files)
        if shutil.which("strip"):
            host.run("strip", "--strip-debug", str(copy))
    for source, target in (pair for cargo in cargoes for pair in _roots(cargo).items()):
        shutil.copytree(source, files / target.relative_to("/"), symlinks=True)
    home = Path("/usr/lib/tandem")
    for source in (recipe / "init", *sorted(recipe.glob("agent/*.py"))):
        _copy(source, home / source.relative_to(recipe), files)
    for module in (spool, unified2):
        source = Path(str(module.__file__))
        _copy(source, home / "appliance" / source.name, files)
    _copy(recipe / "provision", Path("/provision"), folder)

    checks = [
        f"if ldd {shlex.join(map(str, binaries.values()))} | grep 'not found'; then exit 1; fi"
    ]
    checks += [shlex.join(cargo.check) for cargo in cargoes if cargo.check]
    (folder / "check").write_text("\n".join([*checks, ""]))
    return sorted(offered) + [package for cargo in cargoes for package in cargo.packages]
