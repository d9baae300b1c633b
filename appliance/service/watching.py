"""Looks at chains: their status, their flows and their alerts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.alerts import eve
from appliance.chain import plan
from appliance.core import paths
from appliance.core.errors import BadInputError, TandemError
from appliance.host import privileges
from appliance.runtime.instance import running
from appliance.service import health


def status(name: str | None) -> list[dict[str, Any]]:
    return [health.of(instance) for instance in running(name)]


def flows(name: str | None) -> Iterator[dict[str, Any]]:
    """Reads a page at a time, so a flow that starts or ends meanwhile may be missed."""
    for instance in running(name):
        cursor = 0 if instance.record.ready else None
        most = instance.record.max_flows
        while cursor is not None:
            page = instance.ask(plan.FRONT, "flows", cursor=cursor)
            if page is None:
                raise TandemError(
                    f"the front end of {instance.record.name} does not answer. See `tandem status`"
                )
            yield from (flow | {"chain": instance.record.name} for flow in page["flows"])
            following = page["next"]  # a guest is not trusted to come to an end
            cursor = following if cursor < (following or 0) <= most else None


def alert_reader(name: str | None) -> eve.Reader:
    """For one chain or all, whether up or not."""
    folders: list[Path] = []
    with suppress(FileNotFoundError):
        folders = [each for each in paths.alerts_dir().iterdir() if name in (None, each.name)]
    if name and not folders:
        raise BadInputError(f"no chain named {name} is up or has left alerts. Check the name")
    if not all(os.access(folder, os.R_OK) for folder in folders):
        privileges.require_root("Reading alerts")
    return eve.Reader(folders)
