"""Names the rules in an engine's folder, and where they came from."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from appliance.core import files
from appliance.rules.sources import RuleSet

FILE = "edition.json"


class Provenance(BaseModel):
    digest: str
    sets: dict[str, int]
    """The version of each stored set and list."""

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        return cls.model_validate_json((folder / FILE).read_bytes())


def write(folder: Path, rules: RuleSet, *given: bytes) -> None:
    digest = hashlib.sha256()
    for part in given:
        digest.update(part)
    for each in rules.lists:
        digest.update(each.stored.digest.encode())
    provenance = Provenance(digest=digest.hexdigest()[:12], sets=rules.versions)
    files.write(folder / FILE, provenance.model_dump_json(), durable=False)
