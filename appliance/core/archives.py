"""Reads the files of a source: one file, which may be compressed, a folder or an archive.

An archive's members are read into memory, so their paths reach no file system. Those that nobody
asks for are passed over, and count only against the wide limits that stop a decompression bomb.
"""

import bz2
import gzip
import io
import lzma
import os
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

PACKED_MAX = 512 << 20
"""For an archive or a compressed file as it is stored or downloaded."""
UNPACKED_MAX = 4 << 30
ENTRIES_MAX = 100_000
"""These two count what is passed over as well."""
RATIO_MAX, RATIO_FROM = 50, 1 << 30
"""Past that many bytes, a tar archive may unpack to only so many times its size."""

_HEADERS_MAX = 160 << 20
"""Of a tar archive, which keeps long names and attributes in headers of any length."""
_CHUNK = 1 << 20
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, RuntimeError),
)
_PACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}

Wanted = Callable[[str], bool]
"""Is asked once about each file of a folder or an archive, by its path in there."""


class MissingError(ValueError):
    """There is no such file or folder."""


@dataclass(frozen=True)
class Member:
    name: str
    """Its path in the folder or archive. Empty if the source is one file."""
    origin: str
    """How the user knows it, for messages."""
    content: bytes


@dataclass
class Budget:
    """What may be read into memory. Several sources can share one."""

    subject: str
    size_max: int
    files_max: int
    size: int = 0
    files: int = 0

    def expect(self, size: int) -> None:
        if self.size + size > self.size_max or self.files >= self.files_max:
            raise ValueError(
                f"{self.subject} may come to {self.size_max >> 20} MiB and {self.files_max:,} "
                "files, unpacked. Use fewer"
            )

    def copy(self, stream: IO[bytes], target: IO[bytes]) -> None:
        self.expect(0)
        while data := stream.read(_CHUNK):
            self.expect(target.tell() + len(data))
            target.write(data)

    def read(self, stream: IO[bytes], stated_size: int = 0) -> bytes:
        with stream:
            self.expect(stated_size)
            self.copy(stream, content := io.BytesIO())
        self.size += content.tell()
        self.files += 1
        return content.getvalue()


def is_hidden(name: str) -> bool:
    """Whether a path is of the kind that editors, archivers and version control leave."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PurePosixPath(name).parts)


def _too_large(label: str) -> ValueError:
    return ValueError(
        f"{label} holds over {UNPACKED_MAX >> 30} GiB or {ENTRIES_MAX:,} files, with those that "
        "are not used. Pack fewer"
    )


def names_in(folder: Path, label: str) -> list[str]:
    """The paths of all that is in a folder, in order. No link to a folder is followed."""
    entries = list(islice(folder.rglob("*"), ENTRIES_MAX + 1))
    if len(entries) > ENTRIES_MAX:
        raise _too_large(label)
    return sorted(str(each.relative_to(folder)) for each in entries)


def _checked_name(label: str, name: str, is_plain: bool) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or name[1:3] in (":/", ":\\"):
        raise ValueError(f"{label}:{name} lies outside its archive. Do not trust this one")
    if not is_plain:
        raise ValueError(f"{label}:{name} is a link or a device. Pack only files")
    return str(path).encode(errors="replace").decode()


def _from_folder(folder: Path, label: str, wanted: Wanted, budget: Budget) -> Iterator[Member]:
    for name in names_in(folder, label):
        path = folder / name
        if (path.is_file() or not path.exists()) and wanted(name):  # a broken link is an error
            content = budget.read(path.open("rb"), path.stat().st_size)
            yield Member(name, str(Path(label, name)), content)


def _from_zip(file: IO[bytes], label: str, wanted: Wanted, budget: Budget) -> Iterator[Member]:
    with zipfile.ZipFile(file) as zipped:
        entries = sorted(zipped.infolist(), key=lambda each: each.filename)
        if len(entries) > ENTRIES_MAX or sum(each.file_size for each in entries) > UNPACKED_MAX:
            raise _too_large(label)
        for each in entries:
            name = _checked_name(label, each.filename, not stat.S_ISLNK(each.external_attr >> 16))
            if not each.is_dir() and wanted(name):
                content = budget.read(zipped.open(each), each.file_size)
                yield Member(name, f"{label}:{each.filename}", content)


class _Metered:
    """A tar archive, of which only so much is read. What is skipped does not count."""

    def __init__(self, file: IO[bytes], label: str, most: int, packed_size: int) -> None:
        self._plausible = max(RATIO_FROM, RATIO_MAX * packed_size)
        self._file, self._label, self._left = file, label, most
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        self._left -= size
        if size < 0 or self._left < 0:
            raise _too_large(self._label)
        self._check_ratio(self._file.tell() + size)
        return self._file.read(size)

    def _check_ratio(self, offset: int) -> None:
        if offset > self._plausible:
            raise ValueError(
                f"{self._label} unpacks to over {RATIO_MAX} times its size. Do not trust this one"
            )

    def seek(self, offset: int) -> int:
        if offset > UNPACKED_MAX:
            raise _too_large(self._label)
        self._check_ratio(offset)
        return self._file.seek(offset)

    def seekable(self) -> bool:
        return True


def _from_tar(file: IO[bytes], label: str, wanted: Wanted, budget: Budget) -> Iterator[Member]:
    packed_size = os.fstat(file.fileno()).st_size
    metered: Any = _Metered(file, label, budget.size_max + _HEADERS_MAX, packed_size)
    with tarfile.open(fileobj=metered, mode="r:") as tar:
        for count, each in enumerate(tar, 1):
            name = _checked_name(label, each.name, each.isfile() or each.isdir())
            if count > ENTRIES_MAX:
                raise _too_large(label)
            if each.isfile() and wanted(name) and (stream := tar.extractfile(each)):
                origin = f"{label}:{each.name.encode(errors='replace').decode()}"
                yield Member(name, origin, budget.read(stream, each.size))
    while metered.read(_CHUNK):  # the checksum of a compressed file is at its end
        pass


def _start(file: IO[bytes]) -> bytes:
    start = file.read(512)
    file.seek(0)
    return start


def _is_tar(start: bytes) -> bool:
    return start[257:262] == b"ustar" and b"\0" in start


def _is_zip(start: bytes) -> bool:
    return start.startswith(b"PK") and b"\0" in start


def _from_file(file: IO[bytes], label: str, wanted: Wanted, budget: Budget) -> Iterator[Member]:
    start = _start(file)
    if _is_tar(start):
        yield from _from_tar(file, label, wanted, budget)
    elif not _is_zip(start):
        yield Member("", label, budget.read(file))
    elif not isinstance(file, io.BufferedReader):  # compressed, and a zip is read from its end
        with tempfile.TemporaryFile() as plain:
            budget.copy(file, plain)
            yield from _from_zip(plain, label, wanted, budget)
    else:
        yield from _from_zip(file, label, wanted, budget)


@contextmanager
def _decompressed(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        start = _start(file)
        unpack = next((each for magic, each in _PACKERS.items() if start.startswith(magic)), None)
        with unpack(file) if unpack else file as plain:
            yield plain


def _members(path: Path, label: str, wanted: Wanted, budget: Budget) -> Iterator[Member]:
    size = path.stat().st_size
    if path.is_dir():
        yield from _from_folder(path, label, wanted, budget)
        return
    if not path.is_file():
        raise ValueError(f"{path} is not a regular file or a folder")
    if size > PACKED_MAX:
        raise ValueError(
            f"{label} is over {PACKED_MAX >> 20} MiB, and {budget.subject} may come to "
            f"{budget.size_max >> 20} MiB. Use a smaller file"
        )
    with _decompressed(path) as file:
        yield from _from_file(file, label, wanted, budget)


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turns what goes wrong in reading a source into a ValueError that has the cure."""
    try:
        yield
    except FileNotFoundError as error:
        raise MissingError(f"{error.filename} does not exist") from None
    except _DAMAGE as error:
        raise ValueError(f"{label} cannot be unpacked ({error}). Download it again") from None
    except OSError as error:
        raise ValueError(f"{error.filename or label}: {error.strerror or error}") from None


def read(path: Path, label: str, wanted: Wanted, budget: Budget) -> list[Member]:
    """The wanted files of a folder or an archive, or else the one file, decompressed.

    The content tells what it is, and not the name. Raises ValueError, with the cure."""
    with explained(label):
        return list(_members(path, label, wanted, budget))


def is_archive(path: Path) -> bool:
    """Raises ValueError."""
    if not path.is_file():
        return False
    with explained(str(path)), _decompressed(path) as file:
        return _is_tar(start := _start(file)) or _is_zip(start)
