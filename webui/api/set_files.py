"""Rule sets and lists as YAML files."""

from pydantic import Field

from appliance.core.rpc import Job
from appliance.service.results import SetLoad
from appliance.sets.files import SetFile
from appliance.sets.versions import Holds
from webui.api.routing import Number, Upload, ask, file_name, hand_over, route


class SetUpload(Upload):
    dry_run: bool = Field(default=False, description="Only tell the difference.")
    force: bool = Field(default=False, description="Accept a source that has shrunk.")
    applies: bool = Field(default=False, description="Also apply it to the chains that are up.")
    based_on: Number | None = Field(default=None, description="Fail unless this is the newest.")


def _load(holds: Holds, name: str, form: SetUpload) -> Job[SetLoad]:
    choices = form.model_dump(exclude={"file"})
    return hand_over("load_set", holds=holds, name=name, label=file_name(), **choices)


@route("GET", "/rule-sets/<name>/file", "viewer")
def export_set(name: str) -> SetFile:
    """Its sources and tuning as YAML, without credentials."""
    return SetFile.model_validate(ask("export_set", holds=Holds.RULES, name=name))


@route("POST", "/rule-sets/<name>/file", "admin", job=True)
def load_set(name: str, form: SetUpload) -> Job[SetLoad]:
    """Make the set equal to a YAML file. It is created if need be."""
    return _load(Holds.RULES, name, form)


@route("GET", "/lists/<name>/file", "viewer")
def export_list(name: str) -> SetFile:
    """Its sources and typed entries as YAML, without credentials."""
    return SetFile.model_validate(ask("export_set", holds=Holds.LISTS, name=name))


@route("POST", "/lists/<name>/file", "admin", job=True)
def load_list(name: str, form: SetUpload) -> Job[SetLoad]:
    """Make the list equal to a YAML file. It is created if need be."""
    return _load(Holds.LISTS, name, form)
