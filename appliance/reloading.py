"""Changes the rules of a live chain, without stopping it."""

import shutil
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance import alerts, chainfile, host, inspection, paths, service
from appliance.chainfile import ChainFile
from appliance.engines import Engine
from appliance.errors import TandemError
from appliance.plan import worker_name
from appliance.runtime import choice
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance
from appliance.runtime.interface import Runtime
from appliance.runtime.launch import START_SECONDS


def _switch_workers(
    instance: Instance, file: ChainFile, index: int, engine: Engine, runtime: Runtime
) -> None:
    """One at a time, since each needs memory for both sets of rules meanwhile."""
    step = dict(file.chain.inspect_steps())[index]
    for name in (worker_name(index, number) for number in range(step.workers)):
        [process] = instance.processes(name)
        log = alerts.log_path(paths.alerts_dir() / file.chain.name, name, step.mode)
        start = instance.log(name).stat().st_size
        signal = engine.prepare_reload(runtime.alerts(instance, name, log))
        runtime.reload(instance, name, index, signal)
        deadline = time.monotonic() + START_SECONDS
        while engine.RELOADED.encode() not in instance.log(name).read_bytes()[start:]:
            if not process.alive() or time.monotonic() > deadline:
                raise TandemError(f"{name} did not take the new rules. See {instance.log(name)}")
            time.sleep(0.05)


def reload(path: Path) -> dict[str, Any]:
    """No worker changes until every step's engine has accepted its new rules."""
    file = chainfile.load(path)
    host.require_root("Reloading rules")
    folder = service.running(file.chain.name)[0].folder
    engines = inspection.prepare(file)
    with instances.locked(folder):
        instance = Instance.open(folder)
        if instance.record.fixed != inspection.fixed_settings(file.chain):
            raise file.error(
                (),
                "more than its inspect steps' rules has changed. "
                f"Run `tandem down {file.chain.name}` and `tandem up`",
            )
        runtime = choice.of_live(instance, file, engines)
        reports = {index: inspection.try_out(file, index, each) for index, each in engines.items()}
        warnings = [
            line for index, each in reports.items() for line in inspection.review(file, index, each)
        ]
        drafts = {index: instance.new_engine_folder(index) for index in engines}
        for index, engine in engines.items():
            with inspection.refusals(file, index):
                engine.check_reload(instance.engine_folder(index))
                engine.write_config(drafts[index], runtime.site(instance, worker_name(index, 0)))
        for index, engine in engines.items():
            instance.use_engine_folder(index, drafts[index])
            _switch_workers(instance, file, index, engine, runtime)
            instance.record.rules[index] = reports[index]
            instance.save()
            for old in instance.engine_folders(index) - {drafts[index]}:
                shutil.rmtree(old)
    steps = [
        {"step": index + 1, "loaded": report.loaded, "rejected": asdict(report)["rejected"]}
        for index, report in reports.items()
    ]
    return {"name": file.chain.name, "steps": steps, "warnings": warnings}
