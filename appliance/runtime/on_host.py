"""The process runtime: a function is a process of this host, on DPDK's virtio-user device."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from appliance.alerts import spool
from appliance.chain.plan import FRONT, Function
from appliance.core import files
from appliance.core.errors import Diagnosis
from appliance.functions.invocation import HOST, Invocation, PathMap
from appliance.host.processes import Program
from appliance.runtime import dpdk, front_files, jail, saved_flows
from appliance.runtime.instance import Instance
from appliance.runtime.interface import Place


class OnHost:
    name: Literal["process", "vm"] = "process"
    accelerator: Literal["none", "kvm", "tcg"] = "none"
    is_this_build = True

    def __init__(self) -> None:
        self.images: list[Path] = []
        self.warnings: list[Diagnosis] = []

    def describe(self, engine: str, on_host: str) -> str:
        return on_host

    def path_map(self, instance: Instance, function: str) -> PathMap:
        return HOST

    def folder(self, instance: Instance, function: str) -> Path:
        return instance.folder

    def alerts(self, instance: Instance, function: str, log: Path) -> Path:
        return log

    def events(self, instance: Instance, function: str, log: Path) -> Path:
        link = instance.folder / f"{function}.events"  # the log's path need not be UTF-8
        files.link(link, log)
        return link

    def settings(self, instance: Instance, place: Place) -> dict[str, Any]:
        function = place.function
        sockets = {port: instance.port_socket(port) for port in function.ports}
        shared = None if function.role == "alone" else instance.hugetlbfs
        memory = replace(place.memory, shared=shared)
        settings = function.config | {
            "dpdk": dpdk.function_arguments(
                memory, function.memory_mb, sockets, place.cpu, place.anywhere, function.queues
            ),
            "control": str(instance.control_socket(function.name)),
        }
        if place.thread_cpus:
            settings["shard_cpus"] = [
                list(place.anywhere) if cpu is None else [cpu] for cpu in place.thread_cpus
            ]
        if function.name == FRONT and not instance.is_replay:
            settings["ledger"] = str(instance.folder / saved_flows.LEDGER)
            settings["flows"] = str(instance.folder / saved_flows.FLOWS)
            settings["journal"] = str(instance.folder / saved_flows.JOURNAL)
            settings["journal_bytes"] = saved_flows.journal_bytes(function.config["max_flows"])
            settings["run"] = instance.record.run
            settings["spare_cpus"] = list(place.anywhere)
        if function.role == "secondary":
            settings["primary"] = str(instance.control_socket(FRONT))
        return settings

    def _confine(self, instance: Instance, function: Function, invocation: Invocation) -> bool:
        """Processes that share their memory map more of it as they go, which takes root."""
        if invocation.reads is None or function.role != "alone":
            return False
        if invocation.spool:
            invocation.spool.chmod(0o1777)  # the folder around it is closed
        path = instance.folder / f"{function.name}.json"
        walls = jail.settings(
            instance, function.name, invocation.reads, filter(None, [invocation.spool])
        )
        files.write(path, json.dumps(json.loads(path.read_text()) | {"jail": walls}), durable=False)
        return True

    def programs(self, instance: Instance, place: Place, invocation: Invocation) -> list[Program]:
        function = place.function
        found = [
            Program(
                name=function.name,
                role="worker" if function.step is not None or function.records else "front",
                command=invocation.command,
                environment=invocation.environment,
                sockets=[
                    instance.control_socket(function.name),
                    *map(instance.port_socket, function.ports),
                ],
                within=FRONT if function.role == "secondary" else None,
                confined=self._confine(instance, function, invocation),
            )
        ]
        if invocation.spool:
            instance.record.spools.append(invocation.spool)
            if not instance.is_replay:
                command = spool.follow_command(invocation.spool)
                found.append(
                    Program(name=f"{function.name}-alerts", role="worker", command=command)
                )
        return found

    def deliver(self, instance: Instance, function: str) -> None:
        config = instance.folder.glob(f"{function}.next.json")
        jail.let_read([*config, *front_files.found_in(instance.folder)])

    def reload(self, instance: Instance, function: str, step: int, signal: int) -> None:
        folder = instance.engine_folder(step)
        jail.let_read([folder, *folder.rglob("*")])
        for process in instance.processes(function):
            process.send(signal)
