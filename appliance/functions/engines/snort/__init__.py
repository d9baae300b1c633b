"""Configures the operator's Snort 2.9 to run as a worker, through our DAQ module."""

import os
import re
import signal
import subprocess
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from appliance.alerts import spool
from appliance.chain.model import DEFAULT_MAX_FLOWS
from appliance.chain.steps.inspect import Inspect
from appliance.chain.steps.status import HoldingRules
from appliance.core.networks import Network
from appliance.functions.engines import excepting, hyperscan
from appliance.functions.engines.capacity import Capacity
from appliance.functions.engines.interface import Engine
from appliance.functions.engines.profile import Profile
from appliance.functions.engines.report import (
    RefusalError,
    RuleReport,
    Running,
    consequences,
    in_order,
)
from appliance.functions.engines.snort import (
    config,
    holding,
    ignored,
    install,
    list_rules,
    profiling,
    sizing,
    statements,
    validation,
)
from appliance.functions.engines.snort.config import MATCHES
from appliance.functions.engines.snort.notation import SnortNotation
from appliance.functions.engines.updating import Updater
from appliance.functions.invocation import GUEST_PROGRAMS, HOST, GuestFiles, Invocation, PathMap
from appliance.rules import provenance, syntax
from appliance.rules.sources import RuleSet

CACHE = "databases"
_QUICKEST = "lowmem"
"""The search method that takes the least time to build."""
_LOADED = re.compile(r"^ *(\d{1,9}) Snort rules read", re.M)


class Snort:
    RELOADED: ClassVar[str] = "Reload Complete"
    RULES: ClassVar[str] = config.RULES
    ALERT_QUEUE: ClassVar[str] = "max_queue and log in config.event_queue"
    UPDATER: ClassVar[Updater | None] = None
    SAFE_OPTIONS: ClassVar[re.Pattern[str]] = re.compile(r"(vars|stream|detection)\..*")

    def __init__(
        self,
        step: Inspect,
        home_net: list[Network],
        rules: RuleSet,
        base: Path,
        max_flows: int = DEFAULT_MAX_FLOWS,
    ) -> None:
        list_rules.check(rules.lists)
        self._step = step
        self._home_net = home_net
        self._install = install.find()
        self._capacity = Capacity.of(step, max_flows)
        self._sizes = sizing.Sizes.of(self._capacity)
        self._settings = config.settings(step, home_net, self._install, self._sizes)
        self._rule_set = rules
        self._exception_notes: list[str] = []
        self._said = ""
        self._passed_with = ""
        """The search method with which Snort has loaded all of the rules that are left."""

    @cached_property
    def _split(self) -> tuple[list[syntax.Rule], list[syntax.Rejection]]:
        """Trials move rules from the first list to the second."""
        variables = {k[5:]: value for k, value in self._settings.items() if k.startswith("vars.")}
        lists, in_path = self._rule_set.lists, self._step.mode == "ips"
        names = {*variables, *map(list_rules.variable, lists)}
        kept, rejected = statements.split(self._rule_set, in_path, names)
        variables |= list_rules.values(lists if self._rule_set.exceptions else [])
        notation = SnortNotation(variables, syntax.LENGTH_MAX)
        kept, self._exception_notes = excepting.apply(kept, self._rule_set.exceptions, notation)
        return [*kept, *list_rules.rules(lists, in_path)], rejected

    @property
    def _rules(self) -> list[syntax.Rule]:
        return self._split[0]

    @staticmethod
    def build() -> str:
        found = (install.locate() / "bin" / "snort").stat()
        return f"{found.st_size} {found.st_mtime_ns}"

    def describe(self) -> str:
        if self._install.has_latest_hooks:
            return f"Snort {self._install.version} with metadata and Hyperscan"
        if self._install.hooked:
            return (
                f"Snort {self._install.version} with metadata and Hyperscan; for newer hooks, "
                "which name the rule in the drop log, run `tandem snort-hooks add` and build it "
                "again"
            )
        return f"Snort {self._install.version} without the hooks for metadata and Hyperscan"

    def features(self) -> list[str]:
        return ["metadata", "hyperscan"] if self._install.hooked else []

    def guest_files(self) -> GuestFiles:
        program, modules = Path("/opt/snort/bin/snort"), GUEST_PROGRAMS / "daq"
        files = {
            self._install.program: program,
            self._install.preprocessors: Path("/opt/snort/lib/snort_dynamicpreprocessor"),
            install.module().parent: modules,
        }
        check = [str(program), "--daq-dir", str(modules), "--daq-list"]
        return GuestFiles(files, supplied=self._install.program, check=check)

    def command(self, folder: Path, logs: Path, path_map: PathMap = HOST) -> list[str]:
        """Snort with a folder's configuration, and as yet no source of packets."""
        mode = ["-Q"] if self._step.mode == "ips" else ["--treat-drop-as-alert"]
        return [
            *(
                path_map(self._install.program),
                "-c",
                path_map(folder / "snort.conf"),
                "-l",
                path_map(logs),
            ),
            *(*mode, "--dynamic-preprocessor-lib-dir", path_map(self._install.preprocessors)),
            *("--snaplen", "9216"),
        ]

    def environment(self, cached: bool = True, path_map: PathMap = HOST) -> dict[str, str]:
        if not self._install.hooked:
            return {}
        module = {"TANDEM_SNORT_MODULE": path_map(install.module())}
        cache = hyperscan.folder(CACHE) if cached else None
        return module | ({"TANDEM_HYPERSCAN_CACHE": str(cache)} if cache else {})

    def _daq(self, worker_config: Path, path_map: PathMap = HOST) -> list[str]:
        variables = [
            f"worker={path_map(worker_config)}",
            f"hold={self._settings[config.UDP_TIMEOUT]}",
            f"flows={self._sizes.tcp_sessions}",
            *config.drops(self._step),
        ]
        return [
            *("--daq-dir", path_map(install.module().parent), "--daq", "tandem"),
            *(word for variable in variables for word in ("--daq-var", variable)),
        ]

    def _trial(
        self,
        folder: Path,
        some: list[syntax.Rule],
        method: str,
        settings: dict[str, str] | None = None,
    ) -> validation.Complaint | None:
        settings = (settings or self._settings) | {config.METHOD: method}
        (folder / "snort.conf").write_text(config.render(settings))
        (folder / config.RULES).write_bytes(syntax.as_file(some))
        result = subprocess.run(
            [*self.command(folder, folder), *self._daq(folder), "-T"],
            env={"PATH": os.defpath} | self.environment(cached=method == "hyperscan"),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._said = result.stdout
        if result.returncode == 0:
            return None
        last = validation.last_words(result.stdout)
        death = validation.Complaint(f"Snort ends with status {result.returncode} ({last})", None)
        return next(iter(validation.complaints(result.stdout)), death)

    def config_text(self, folder: Path) -> str:
        return config.render(self._settings)

    @cached_property
    def _table_lines(self) -> str:
        addresses = list_rules.variable_lines(self._rule_set.lists)
        return statements.table_lines(self._rule_set, self._rules) + addresses

    def _write_tables(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "unicode.map").write_text(config.unicode_map())
        (folder / "tables.config").write_text(self._table_lines)

    def option_faults(self, folder: Path | None = None) -> dict[str, str]:
        if folder is None:  # only Snort knows its options
            return {}
        self._write_tables(folder)

        def trial(options: dict[str, str]) -> str:
            step = self._step.model_copy(update={"options": options})
            settings = config.settings(step, self._home_net, self._install, self._sizes)
            self._trial(folder, [], _QUICKEST, settings)
            return self._said

        return ignored.faults(self._step.options, trial)

    def _sift(self, folder: Path, some: list[syntax.Rule], method: str) -> None:
        """Leaves out those of them that Snort refuses. `method` is for the trial of the rest."""
        kept, rejected = validation.sift(
            some,
            partial(self._trial, folder, method=_QUICKEST),
            partial(self._trial, folder, method=method),
        )
        gone = set(map(id, some)) - set(map(id, kept))
        left = [rule for rule in self._rules if id(rule) not in gone]
        self._split = (left, self._split[1] + rejected)

    def _sift_all(self, folder: Path, method: str) -> None:
        self._sift(folder, self._rules, method)
        self._passed_with = method

    def _method_to_try(self, in_guests: bool) -> str:
        """A trial with Hyperscan leaves its databases for every worker on the host."""
        is_shared = self._settings[config.METHOD] == "hyperscan" and not in_guests
        return "hyperscan" if is_shared else _QUICKEST

    def try_out(self, folder: Path, running: Running | None = None) -> RuleReport:
        """Rules that are good one by one can still be too much for Snort together, and that would
        kill a worker in its reload. So it loads them all, but only once."""
        self._write_tables(folder)
        if running and (path := running.folder / config.RULES).exists():
            good = set(path.read_bytes().decode(errors="replace").split("\n"))
            new = [rule for rule in self._rules if rule.text not in good]
            if 0 < len(new) < len(self._rules) // 2:
                self._sift(folder, new, _QUICKEST)
        self._sift_all(folder, self._method_to_try(running.in_guests) if running else _QUICKEST)
        return self.read_log(self._said)

    def write_config(
        self, folder: Path, path_map: PathMap = HOST, running: Path | None = None
    ) -> None:
        """A bad rule would kill a running Snort, so they are always tried first."""
        self._write_tables(folder)
        method = self._method_to_try(path_map.is_guest)
        if self._passed_with not in (method, "hyperscan"):
            self._sift_all(folder, method)
        if method == "hyperscan":
            hyperscan.tidy(CACHE)
        (folder / "snort.conf").write_text(config.render(self._settings))
        (folder / config.RULES).write_bytes(rules := syntax.as_file(self._rules))
        holding.write(folder, self._rules, self._settings)
        provenance.write(folder, self._rule_set, rules)

    def holding_rules(self, folder: Path) -> HoldingRules:
        return holding.find(self._rules, self._settings)[0]

    def _spool(self, alerts: Path) -> Path:
        return spool.prepare(alerts, statements.signatures(self._rule_set, self._rules))

    def worker(
        self,
        folder: Path,
        config: Path,
        alerts: Path,
        replay: bool,
        path_map: PathMap,
        events: Path | None = None,
    ) -> Invocation:
        logs = self._spool(alerts)
        command = [*self.command(folder, logs, path_map), *self._daq(config, path_map)]
        command += ["--daq-var", f"holding={path_map(folder / holding.FILE)}"]
        command += ["--daq-var", f"logs={path_map(logs)}"]
        if self._step.on_match:
            command += ["--daq-var", f"matches={path_map(logs / MATCHES)}"]
        if replay:
            # As `snort -H -r` reads a file. Without -H, it varies where it cuts streams.
            command += ["-H", "-r", path_map(config), "--daq-var", "replay"]
        reads = [self._install.preprocessors, install.module().parent]
        reads += filter(None, [hyperscan.folder(CACHE)])
        return Invocation(command, self.environment(not path_map.is_guest, path_map), logs, reads)

    def check_reload(self, running: Path) -> None:
        """Snort holds both sets' flowbits for a moment, and dies if they do not fit."""
        if self.RELOADED.encode() not in self._install.program.read_bytes():
            raise RefusalError(["this Snort was built without reloading. Run `down` and `up`"])
        lines = (running / config.RULES).read_bytes().split(b"\n")
        old = syntax.read(b"\n".join(line for line in lines if b"bits:" in line), "")
        count = len(statements.flowbit_names([*old, *self._rules]))
        size = self._settings["config.flowbits_size"]
        if count > (most := int(size) if size.isdigit() else 1024):
            raise RefusalError(
                [
                    f"the old and new rules have {count:,} flowbits between them, and a reload has "
                    f"room for {most:,}. Run `tandem down` and `tandem up` instead"
                ]
            )

    def prepare_reload(self, alerts: Path) -> signal.Signals:
        self._spool(alerts)
        return signal.SIGHUP

    def read_log(self, log: str) -> RuleReport:
        loaded = _LOADED.findall(log)
        complaints = validation.complaints(log)
        errors = [complaint.reason for complaint in complaints]
        count = int(loaded[-1]) if loaded else 0
        notes = self._rule_set.notes + [
            f"Snort ignores one of the options: {remark}" for remark in ignored.remarks(log)
        ]
        if "preprocessor.stream5_global" not in self._step.options:
            notes += sizing.warnings(self._capacity)
        ours = bool(complaints) and complaints[0].from_plugin
        rejected = in_order(self._split[1])
        notes += self._exception_notes + consequences(self._rule_set, rejected)
        return RuleReport(count, rejected, errors, notes, plugin_failed=ours)

    def enable_profile(self) -> None:
        self._settings |= profiling.settings(self._install)

    def read_profile(self, log: str) -> Profile | None:
        return profiling.read(log, self._rules)


ADAPTER: type[Engine] = Snort
