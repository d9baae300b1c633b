"""Looks at chains: their status, their flows and their alerts."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from appliance.alerts import eve
from appliance.chain.flow_filter import FlowFilter
from appliance.core import paths
from appliance.core.errors import BadInputError
from appliance.host import privileges
from appliance.runtime.instance import running
from appliance.runtime.status import ChainStatus, Flow
from appliance.service import health, live_flows


def status(name: str | None) -> list[ChainStatus]:
    """All at once, so that chains that hang are not waited for one after another."""
    instances = running(name)
    with ThreadPoolExecutor(len(instances) or 1) as threads:
        return list(threads.map(health.of, instances))


def flows(name: str | None) -> Iterator[Flow]:
    return live_flows.every(name, FlowFilter())


def alert_folders(name: str | None) -> list[Path]:
    """For one chain or all, whether up or not."""
    folders: list[Path] = []
    with suppress(FileNotFoundError):
        folders = [each for each in paths.alerts_dir().iterdir() if name in (None, each.name)]
    if not all(os.access(folder, os.R_OK) for folder in folders):
        privileges.require_root("Reading alerts")
    return folders


def no_alerts_of(name: str) -> BadInputError:
    return BadInputError(f"no chain named {name} is up or has left alerts. Check the name")


def alert_reader(name: str | None) -> eve.Reader:
    if not (folders := alert_folders(name)) and name:
        raise no_alerts_of(name)
    return eve.Reader(folders)
