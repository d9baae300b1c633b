"""Collects the rule files that an inspect step names: built-in sets, files, folders, archives.

Archives are read in memory and never unpacked, so their paths and links reach no file system.
"""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from appliance import text

BUILT_IN = {"starter": Path(__file__).with_name("starter.rules")}
SIZE_MAX = 256 << 20
FILES_MAX = 10_000
TABLES = ("classification.config", "reference.config")

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class RuleFile:
    origin: str
    """How the user knows it, for messages."""
    content: bytes
    """With each line where it was in the original."""


@dataclass
class RuleSet:
    files: list[RuleFile] = field(default_factory=list)
    tables: dict[str, list[bytes]] = field(default_factory=lambda: {name: [] for name in TABLES})
    """The classification and reference tables that came with the rules."""
    _size: int = 0
    _entries: int = 0

    def add(self, source: str, base: Path) -> None:
        """Add a source, relative to `base`. Raises ValueError, with the cure, if it is unusable."""
        path = BUILT_IN.get(source) or base / Path(source).expanduser()
        found = False
        try:
            for origin, name, stream in self._open(path, source):
                self._take(origin, name, stream)
                found |= name not in TABLES
        except FileNotFoundError as error:
            raise ValueError(
                f"{error.filename} does not exist. Give a file, folder or archive, relative to "
                f"the chain file, or one of: {', '.join(BUILT_IN)}"
            ) from None
        except (*_DAMAGE, EOFError, RuntimeError) as error:
            raise ValueError(f"{path} cannot be unpacked ({error}). Download it again") from None
        except OSError as error:
            raise ValueError(f"{error.filename or path}: {error.strerror or error}") from None
        if not found:
            raise ValueError(f"{path} holds no file whose name ends in .rules")

    def _count(self, size: int, entries: int = 0) -> None:
        self._size += size
        self._entries += entries
        if self._size > SIZE_MAX or self._entries > FILES_MAX:
            raise ValueError(
                f"a step's rules may come to {SIZE_MAX >> 20} MiB and {FILES_MAX:,} files, "
                "unpacked. Use fewer"
            )

    def _take(self, origin: str, name: str, stream: IO[bytes] | gzip.GzipFile) -> None:
        with stream:
            data = stream.read(SIZE_MAX - self._size + 1)
        self._count(len(data))
        try:
            data = text.normalise(data)
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None
        if name in TABLES:
            self.tables[name].append(data)
        elif all(file.origin != origin for file in self.files):
            self.files.append(RuleFile(origin, _unindent(data)))

    def _wanted(self, name: str, skipped_size: int = 0) -> bool:
        path = PurePosixPath(name)
        hidden = any(part.startswith(".") or part == "__MACOSX" for part in path.parts)
        wanted = not hidden and (path.suffix.lower() == ".rules" or path.name in TABLES)
        self._count(0 if wanted else skipped_size, 1)
        return wanted

    def _open(self, path: Path, label: str) -> Iterator[tuple[str, str, IO[bytes] | gzip.GzipFile]]:
        path.stat()
        if path.is_dir():
            found = (str(each.relative_to(path)) for each in path.rglob("*"))
            for name in sorted(filter(self._wanted, found)):
                if not (path / name).is_dir():
                    yield str(Path(label, name)), Path(name).name, (path / name).open("rb")
        elif not path.is_file():
            raise ValueError(f"{path} is not a regular file or a folder")
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                for name in sorted(filter(self._wanted, zipped.namelist())):
                    yield f"{label}:{name}", Path(name).name, zipped.open(name)
        elif tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                for member in tar:
                    if self._wanted(member.name, member.size) and not member.isdir():
                        stream = tar.extractfile(member) if member.isfile() else None
                        if stream is None:
                            raise ValueError(f"{label}:{member.name} is a link. Pack the file")
                        yield f"{label}:{member.name}", Path(member.name).name, stream
        else:
            with path.open("rb") as file:
                packed = file.read(2) == b"\x1f\x8b"
            with gzip.open(path) if packed else path.open("rb") as plain:
                yield label, "", plain


def _unindent(data: bytes) -> bytes:
    """Suricata skips, without a word, any rule that does not start in the first column."""
    lines = data.split(b"\n")
    continued = False
    for index, line in enumerate(lines):
        if not continued:
            line = lines[index] = line.lstrip(b" \t\xc2\xa0")
        continued = line.rstrip().endswith(b"\\") and (continued or not line.startswith(b"#"))
    return b"\n".join(lines) + b"\n"
