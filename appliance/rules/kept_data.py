"""The data files of a stored rule set, which each version keeps with its rules."""

from appliance.core.database import Connection
from appliance.rules.data_files import SourceData
from appliance.rules.recipe import KeptData, Recipe, Source
from appliance.sets import sources, versions


def keep(db: Connection, source: Source, read: list[SourceData], force: bool) -> KeptData:
    """`source` is as it was before. Raises BadInputError for what a failed download would leave."""
    if not read:
        return KeptData()
    [data] = read
    for name in () if force else data.files.keys() & source.data.digests.keys():
        before = versions.content(db, source.data.digests[name])
        if before != (after := data.files[name]) and not before.lstrip().startswith((b"[", b"{")):
            lines = (len(each.splitlines()) for each in (before, after))
            sources.refuse_shrinking(source, next(lines), next(lines), f"lines in {name}")
    digests = {name: versions.keep_file(db, content) for name, content in data.files.items()}
    return KeptData(digests=digests, faults=data.faults, folders=data.folders)


def _content(digest: str | None) -> bytes:
    if digest is None:
        return b""
    with versions.connect() as db:
        return versions.content(db, digest)


def load(name: str, recipe: Recipe) -> list[SourceData]:
    return [
        SourceData(
            f"{source.name} of {name}",
            source.data.folders,
            {path: _content(digest) for path, digest in source.data.digests.items()},
            source.data.faults,
        )
        for source in recipe.sources
        if source.data != KeptData()
    ]


def _digests(recipe: Recipe) -> dict[str, str]:
    return {
        f"{source.name}:{path}": digest
        for source in recipe.sources
        for path, digest in source.data.digests.items()
    }


def changes(old: Recipe, new: Recipe) -> list[str]:
    """A line for each file that differs."""
    before, after, said = _digests(old), _digests(new), []
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            had, has = (set(_content(each.get(name)).splitlines()) for each in (before, after))
            how = "is new" if name not in before else "has changed" if name in after else "is gone"
            said.append(
                f"{name} {how} (lines: {len(has - had):,} added, {len(had - has):,} removed)"
            )
    return said
