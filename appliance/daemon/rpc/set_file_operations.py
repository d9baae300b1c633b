"""Rule sets and lists as files. With no folder, a file names nothing of the host's."""

from pathlib import Path

from appliance.core.progress import stage
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import job, quick, uploaded
from appliance.service import set_files
from appliance.service.results import SetLoad
from appliance.sets.files import FORMAT, Request, SetFile
from appliance.sets.updating import fail_if
from appliance.sets.versions import Holds


@quick
def export_set(holds: Holds, name: Name) -> SetFile:
    return set_files.export(holds, name, None)


@job
def load_set(
    holds: Holds,
    name: Name,
    label: str,
    dry_run: bool,
    force: bool,
    applies: bool,
    based_on: int | None,
) -> SetLoad:
    with uploaded().open("rb") as file:
        text = FORMAT.read(Path(label), file.read(FORMAT.size_max + 1))
    result = set_files.load(holds, name, Request(Path(label), text, None, dry_run, force, based_on))
    if applies and not dry_run:
        stage("Applying it")
        result = set_files.applied(result)
    fail_if(result.rollout.failed if result.rollout else {})
    return result
