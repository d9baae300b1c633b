"""Which Tandem this is."""

from importlib import metadata
from pathlib import Path

from appliance import paths, spool, unified2
from appliance.images import cache


def version() -> str:
    return metadata.version("tandem")


def guest_source() -> str:
    """A digest of the source of all that Tandem puts in a guest. Builds of one source share it."""
    recipe = paths.shared("vm-images") / "guest"
    files = [
        *sorted(path for path in recipe.rglob("*") if path.is_file() and path.suffix != ".pyc"),
        *(Path(str(module.__file__)) for module in (spool, unified2)),
        paths.native("source.sha256"),
    ]
    return cache.digest([cache.sha256(file) for file in files])
