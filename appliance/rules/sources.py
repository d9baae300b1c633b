"""Reads rule files from a file, a folder or an archive.

An archive's members are read into memory, so their paths reach no file system.
"""

import bz2
import gzip
import lzma
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

from appliance.core import text
from appliance.rules import syntax
from appliance.rules.syntax import Rejection, Rule

BUILT_IN = {"starter": Path(__file__).with_name("starter.rules")}
SIZE_MAX = 256 << 20
FILES_MAX = 10_000
TABLES = ("classification.config", "reference.config")

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_PACKERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_Member = tuple[str, str, IO[bytes]]


@dataclass(frozen=True)
class RuleFile:
    origin: str
    """How the user knows it, for messages."""
    content: bytes
    """With each line where it was in the original."""

    @cached_property
    def enabled(self) -> list[Rule]:
        return list(syntax.read(self.content, self.origin, commented_too=False))


def locate(source: str, base: Path) -> Path:
    return BUILT_IN.get(source) or base / Path(source).expanduser()


def is_wanted(name: str) -> bool:
    path = PurePosixPath(name)
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
    return not hidden and (path.suffix.lower() == ".rules" or path.name in TABLES)


def _check_member(label: str, name: str, is_plain: bool) -> None:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or name[1:3] in (":/", ":\\"):
        raise ValueError(f"{label}:{name} lies outside its archive. Do not trust this one")
    if not is_plain:
        raise ValueError(f"{label}:{name} is a link or a device. Pack only files")


@dataclass
class RuleSet:
    """All that one inspect step is given."""

    files: list[RuleFile] = field(default_factory=list)
    tables: dict[str, list[bytes]] = field(default_factory=lambda: {name: [] for name in TABLES})
    """The classification and reference tables that came with the rules."""
    stored: list[Rule] = field(default_factory=list)
    """From stored sets, as are the next three."""
    rejected: list[Rejection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    versions: dict[str, int] = field(default_factory=dict)
    _size: int = 0
    _entries: int = 0

    def statements(self) -> Iterator[Rule]:
        yield from self.stored
        for file in self.files:
            yield from syntax.read(file.content, file.origin)

    def enabled(self) -> list[Rule]:
        """The statements that are not switched off. Each file is parsed only once for this."""
        found = [each for each in self.stored if each.enabled]
        for file in self.files:
            found += file.enabled
        return found

    def add(self, source: str, base: Path) -> None:
        """Add a source, relative to `base`. Raises ValueError, with the cure, if it is unusable."""
        self.add_path(locate(source, base), source)

    def add_path(self, path: Path, label: str) -> None:
        found = False
        try:
            for origin, name, stream in self._open(path, label):
                self._take(origin, name, stream)
                found |= name not in TABLES
        except FileNotFoundError as error:
            raise ValueError(
                f"{error.filename} does not exist. Give a file, folder or archive, a set from "
                f"`tandem rules list`, or one of: {', '.join(BUILT_IN)}"
            ) from None
        except (*_DAMAGE, EOFError, RuntimeError) as error:
            raise ValueError(f"{label} cannot be unpacked ({error}). Download it again") from None
        except OSError as error:
            raise ValueError(f"{error.filename or label}: {error.strerror or error}") from None
        if not found:
            raise ValueError(f"{label} holds no file whose name ends in .rules")

    def _expect(self, size: int) -> None:
        if self._size + size > SIZE_MAX or self._entries > FILES_MAX:
            raise ValueError(
                f"rules may come to {SIZE_MAX >> 20} MiB and {FILES_MAX:,} files, unpacked. "
                "Use fewer"
            )

    def _take(self, origin: str, name: str, stream: IO[bytes]) -> None:
        with stream:
            data = stream.read(SIZE_MAX - self._size + 1)
        self._expect(len(data))
        self._size += len(data)
        try:
            data = text.normalise(data)
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None
        if data[:1024].lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
            raise ValueError(f"{origin} is a web page, and not rules. Check its address")
        if name in TABLES:
            self.tables[name].append(data)
        elif all(file.origin != origin for file in self.files):
            self.files.append(RuleFile(origin, data + b"\n"))

    def _wanted(self, name: str) -> bool:
        self._entries += 1
        self._expect(0)
        return is_wanted(name)

    def _open(self, path: Path, label: str) -> Iterator[_Member]:
        path.stat()
        if path.is_dir():
            found = (str(each.relative_to(path)) for each in path.rglob("*"))
            for name in sorted(filter(self._wanted, found)):
                if (path / name).is_file() or not (path / name).exists():
                    yield str(Path(label, name)), Path(name).name, (path / name).open("rb")
            return
        if not path.is_file():
            raise ValueError(f"{path} is not a regular file or a folder")
        self._expect(path.stat().st_size)
        with ExitStack() as stack:
            file = self._decompressed(path, stack)
            start = file.read(512)
            file.seek(0)
            if start.startswith(b"PK") and b"\0" in start:
                yield from self._unzip(file, label)
            elif start[257:262] == b"ustar" and b"\0" in start:
                yield from self._untar(file, label)
            else:
                yield label, "", file

    def _decompressed(self, path: Path, stack: ExitStack) -> IO[bytes]:
        """All of it, so that a cut or damaged end is noticed before any of it is used."""
        file = stack.enter_context(path.open("rb"))
        start = file.peek(8)
        for magic, unpack in _PACKERS.items():
            if start.startswith(magic):
                plain = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                with unpack(path) as packed:
                    while data := packed.read(1 << 20):
                        self._expect(plain.tell() + len(data))
                        plain.write(data)
                plain.seek(0)
                return plain
        return file

    def _unzip(self, file: IO[bytes], label: str) -> Iterator[_Member]:
        with zipfile.ZipFile(file) as zipped:
            self._expect(sum(each.file_size for each in zipped.infolist()))
            for each in zipped.infolist():
                _check_member(label, each.filename, not stat.S_ISLNK(each.external_attr >> 16))
            for name in sorted(filter(self._wanted, zipped.namelist())):
                yield f"{label}:{name}", Path(name).name, zipped.open(name)

    def _untar(self, file: IO[bytes], label: str) -> Iterator[_Member]:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                _check_member(label, member.name, member.isfile() or member.isdir())
                self._expect(member.size)
                if self._wanted(member.name) and (stream := tar.extractfile(member)):
                    name = member.name.encode(errors="replace").decode()
                    yield f"{label}:{name}", Path(name).name, stream
