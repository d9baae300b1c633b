"""Unpacks what the host sends: a function's invocation, configuration and rules."""

import shutil
import tarfile
from pathlib import Path


def unpack(archive: Path, folder: Path, earlier: set[Path]) -> set[Path]:
    """Replace each file at a stroke, and remove the earlier bundle's others. Returns its paths."""
    draft = archive.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    with tarfile.open(archive) as tar:
        names = tar.getnames()
        tar.extractall(draft)
    archive.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:  # the host puts a folder before its files, and a link after its target
        if (draft / name).is_dir() and not (draft / name).is_symlink():
            (folder / name).mkdir(exist_ok=True)
        else:
            (draft / name).replace(folder / name)
    paths = {folder / name for name in names}
    for path in sorted(earlier - paths, reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return paths
