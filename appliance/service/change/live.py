"""Changes a chain without stopping it.

1. What is new is added beside what runs, and the engines load their rules. That can be taken back.
2. The front end changes over, and the record takes the new deployment.
3. settle() makes everything else fit the record.

So the same settle() completes a change that got past 2, and takes back one that did not, even if
the command that began it was killed.
"""

import os
from pathlib import Path

from appliance.host import processes
from appliance.host.processes import Process
from appliance.runtime.instance import Instance, Unfinished
from appliance.runtime.launch import Launcher
from appliance.service.change import inside_ports, steps
from appliance.service.change.apply import NeedsRestartError
from appliance.service.change.checks import Checked
from appliance.service.change.diff import Obstacle
from appliance.service.change.rules import Reloader


def _note(instance: Instance, engines: list[int], edits_steps: bool) -> Unfinished:
    """In the record, with the folders that these steps' workers now read."""
    instance.record.unfinished = Unfinished(
        command=Process.of("change", os.getpid()),
        edits_steps=edits_steps,
        engine_folders={index: instance.engine_folder(index).readlink() for index in engines},
    )
    return instance.record.unfinished


def _commit(instance: Instance, checked: Checked, launcher: Launcher) -> None:
    record, change = instance.record, checked.change
    kept = {index: record.rules[was] for index, was in change.kept.items() if was in record.rules}
    launcher.describe_steps({index: record.steps[was] for index, was in change.kept.items()})
    record.deployment, record.rules = checked.wanted, kept | launcher.reports | checked.reports
    record.layout, record.taps = checked.plan.layout, checked.plan.taps
    _note(instance, change.reloaded, change.edits_steps)
    instance.save()


def update(instance: Instance, checked: Checked, timeout_seconds: float | None) -> list[str]:
    """Returns warnings. Whether it succeeds or not, settle() must follow."""
    change = checked.change
    launcher = (
        steps.launcher_for(instance, checked) if change.edits_steps else checked.launcher(instance)
    )
    unfinished = _note(instance, [change.kept[i] for i in change.reloaded], change.edits_steps)
    instance.save()
    instance.layout = checked.plan.layout
    reloader = Reloader(instance, checked, timeout_seconds)
    folders = reloader.write()
    warnings = steps.add(instance, checked, launcher) if change.edits_steps else []
    reloader.load(folders)
    with processes.uninterrupted():
        if change.edits_steps:
            unfinished.front_may_differ = True
            instance.save()
            if refusal := steps.change_over(instance, checked, launcher):
                unfinished.front_may_differ = False
                raise NeedsRestartError(checked.wanted, Obstacle(("steps",), refusal))
        _commit(instance, checked, launcher)
    return warnings


def settle(instance: Instance, checked: Checked, timeout_seconds: float | None) -> list[str]:
    """`checked` is of the record's deployment. Returns warnings."""
    record, unfinished = instance.record, instance.record.unfinished
    assert unfinished
    instance.layout = record.layout
    warnings = []
    if unfinished.edits_steps:
        launcher = steps.launcher_for(instance, checked)
        if unfinished.front_may_differ and (why := steps.change_over(instance, checked, launcher)):
            raise NeedsRestartError(checked.wanted, Obstacle(("steps",), why))
        launcher.keep_front_config()
        warnings += launcher.fit_capture()
        warnings += inside_ports.fit(instance)
        steps.remove_strays(instance, checked)
    folders: dict[int, Path] = {
        index: instance.folder / name for index, name in unfinished.engine_folders.items()
    }
    unconfirmed = Reloader(instance, checked, timeout_seconds).settle(folders)
    record.unfinished = None
    instance.save()
    shown = (f"`tandem status` shows when {name} has confirmed its rules" for name in unconfirmed)
    return [*warnings, *shown]
