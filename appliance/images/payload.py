"""Gathers all that a role adds to the base system."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from appliance.alerts import community_id, losses, spool, unified2
from appliance.core import files as atomic_files
from appliance.core.errors import TandemError
from appliance.functions.invocation import GUEST_LIBRARIES, GuestFiles
from appliance.host import commands, native
from appliance.images import cache
from appliance.images.debian import Archive

HOME = Path("/usr/lib/tandem")

_GUEST_MODULES = (atomic_files, community_id, losses, spool, unified2)
"""With which a guest turns unified2 into EVE."""


def packages_in_roots(file_sets: Iterable[GuestFiles]) -> dict[str, str]:
    """Their versions, by name."""
    lists = (versions for each in file_sets for versions in each.roots.values())
    return dict(item for versions in lists for item in versions.items())


def _binaries(guest_files: GuestFiles) -> Iterator[tuple[Path, Path]]:
    for source, target in guest_files.files.items():
        if source in guest_files.roots:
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


def add_agent(recipe: Path, files: Path) -> None:
    """All of Tandem's Python that a guest runs."""
    for source in (recipe / "init", *sorted(recipe.glob("agent/*.py"))):
        _copy(source, HOME / source.relative_to(recipe), files)
    for module in _GUEST_MODULES:
        _copy(Path(str(module.__file__)), HOME / f"{module.__name__.replace('.', '/')}.py", files)


def gather(archive: Archive, file_sets: list[GuestFiles], recipe: Path, folder: Path) -> list[str]:
    """Fill `folder` with files/, check and provision. Returns the packages to install.

    A library comes from Debian if Debian has it, so that it is listed and gets its updates.
    """
    binaries = dict(pair for guest_files in file_sets for pair in _binaries(guest_files))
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
            commands.run("strip", "--strip-debug", str(copy))
    for each in file_sets:
        for root in each.roots:
            shutil.copytree(root, files / each.files[root].relative_to("/"), symlinks=True)
    add_agent(recipe, files)
    _copy(recipe / "provision", Path("/provision"), folder)

    checks = [
        f"if ldd {shlex.join(map(str, binaries.values()))} | grep 'not found'; then exit 1; fi"
    ]
    checks += [shlex.join(guest_files.check) for guest_files in file_sets if guest_files.check]
    (folder / "check").write_text("\n".join([*checks, ""]))
    return sorted(offered) + [package for each in file_sets for package in each.packages]


def source_digest() -> str:
    """A digest of the source of all that Tandem puts in a guest. Builds of one source share it."""
    recipe = native.shared("vm-images") / "guest"
    sources = [
        *sorted(path for path in recipe.rglob("*") if path.is_file() and path.suffix != ".pyc"),
        *(Path(str(module.__file__)) for module in _GUEST_MODULES),
        native.path("source.sha256"),
    ]
    return cache.digest([cache.sha256(file) for file in sources])
