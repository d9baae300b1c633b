"""What etcd holds of each chain and set. tests/unit/formats has a fixture of each format."""

import hashlib
import json
import time
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationError

from appliance.chain.fields import Name
from appliance.cluster.records import FORMAT, Record
from appliance.cluster.store import VALUE_MAX, Lock, Store
from appliance.core import authors
from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.sets.replicas import StoredFeed
from appliance.sets.versions import Holds

LOCKS = "locks/"

Digest = Annotated[str, Field(pattern="^([0-9a-f]{32})?$")]


def require_readable(found: object, whose: str) -> None:
    """A format may only add to the one before it, so each release reads its two neighbours'."""
    if not isinstance(found, int) or abs(found - FORMAT) > 1:
        raise TandemError(
            f"{whose} has format {found}, and this release of Tandem has format {FORMAT}",
            "Only adjacent releases work together. Upgrade the older member",
        )


class Agreed(Record):
    FOLDER: ClassVar[str]
    NOUN: ClassVar[str]

    name: Name
    revision: int = 0
    """It counts the changes under this name."""
    member: str = ""
    """On which the last was made."""
    author: str = ""
    changed: float = 0

    @classmethod
    def parse(cls, data: bytes | str, name: str) -> Self:
        what = f"the cluster's {cls.NOUN} {name}"
        try:
            document = json.loads(data)
            require_readable(document.get("format"), what)
            return cls.model_validate(document)
        except (ValidationError, ValueError, AttributeError):
            raise TandemError(
                f"{what} cannot be read by this release of Tandem", "Upgrade this member"
            ) from None

    @classmethod
    def read(cls, store: Store, name: str) -> Self | None:
        entry = store.get(cls.FOLDER + name)
        return cls.parse(entry.value, name) if entry else None

    @classmethod
    def read_all(cls, store: Store) -> dict[str, Self | TandemError]:
        """One that cannot be read does not hide the others."""
        found: dict[str, Self | TandemError] = {}
        for entry in store.prefix(cls.FOLDER):
            name = entry.key.removeprefix(cls.FOLDER)
            try:
                found[name] = cls.parse(entry.value, name)
            except TandemError as error:
                found[name] = error
        return found

    @classmethod
    def lock_name(cls, name: str) -> str:
        return cls.FOLDER + name

    @classmethod
    def being_changed(cls, store: Store) -> set[str]:
        prefix = LOCKS + cls.FOLDER
        return {each.key.removeprefix(prefix) for each in store.prefix(prefix, keys_only=True)}

    def following(self, before: "Agreed | None", member: str) -> Self:
        """As the next revision. One that etcd would not take is refused now."""
        stamp = {"member": member, "author": authors.current(), "changed": time.time()}
        revision = before.revision + 1 if before else 1
        stamped = self.model_copy(update=stamp | {"revision": revision, "format": FORMAT})
        if len(stamped.model_dump_json().encode()) > VALUE_MAX:
            raise BadInputError(
                f"the {self.NOUN} {self.name} takes over {VALUE_MAX >> 20} MiB in etcd",
                "Move long lists of addresses into lists or files",
            )
        return stamped

    def write(self, store: Store, lock: Lock) -> None:
        if not store.commit(lock.guard, {self.FOLDER + self.name: self.model_dump_json()}):
            raise ConflictError(
                f"this member has lost etcd's lock on {self.name}", "Make the change again"
            )


class ChainRecord(Agreed):
    """A deployment, in terms that mean the same on every host."""

    FOLDER = "chains/"
    NOUN = "chain"

    state: Literal["up", "down", "forgotten"] = "up"
    text: str = ""
    source: Path | None = None
    """The chain file, on the member that made the change."""
    base: Path | None = None
    """Where its relative paths start there."""
    sets: dict[Name, Digest] = Field(default={})
    """The key of each version. It is empty for a built-in set as it came."""
    files: dict[str, Digest] = Field(default={})
    prefixes: dict[str, Path] = Field(default={})
    runtime: Literal["process", "vm"] | None = None

    @property
    def is_up(self) -> bool:
        return self.state == "up"

    @property
    def content(self) -> str:
        """A digest of what members must have in common. It is empty for a chain that is not up."""
        parts = json.dumps([self.text, self.sets, self.files, self.runtime], sort_keys=True)
        return hashlib.sha256(parts.encode()).hexdigest()[:32] if self.is_up else ""


class SetRecord(Agreed):
    """A rule set or a list. Its versions and their files go from member to member."""

    FOLDER = "sets/"
    NOUN = "set"

    holds: Holds
    versions: list[Digest] = Field(default=[])
    """The keys of the last few, oldest first. A set that has been deleted has none."""
    feeds: list[StoredFeed] = Field(default=[])

    @property
    def is_deleted(self) -> bool:
        return not self.versions
