"""Configures Debian's Suricata to run as a worker, through our capture plug-in."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any, ClassVar

import yaml

from appliance import settings
from appliance.engines.capacity import Capacity
from appliance.engines.report import RefusalError, RuleReport, in_order
from appliance.engines.suricata import inline, install
from appliance.firewall import Network
from appliance.model import FieldError, Inspect
from appliance.model.chain import DEFAULT_MAX_FLOWS
from appliance.rules import dialects, edition, filters, screening, tables
from appliance.rules.sources import TABLES, RuleSet
from appliance.rules.syntax import Rule
from appliance.site import HOST, Cargo, Job, Site

RULES = "all.rules"
LENGTH_MAX = 8190
"""Suricata cuts longer lines in two."""

_OURS = re.compile(
    r"(default-log-dir|default-rule-path|include|logging|outputs|plugins|rule-files|run-as"
    r"|runmode|tandem|vars\.address-groups\.HOME_NET|detect\.delayed-detect)(\.|$)"
)
_REJECTED = re.compile(r"from file .*/all\.rules at line (\d{1,9})$")
_LOADED = re.compile(r"(\d{1,9}) rules successfully loaded")


class _PlainDumper(yaml.SafeDumper):
    """Suricata reads no YAML aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def base_config(home_net: list[Network]) -> dict[str, Any]:
    config: dict[str, Any] = yaml.safe_load(Path(__file__).with_name("defaults.yaml").read_text())
    home = "[" + ",".join(map(str, home_net)) + "]"
    groups = config["vars"]["address-groups"]
    config["vars"]["address-groups"] = {"HOME_NET": home} | groups
    return config


def write_yaml(path: Path, config: dict[str, Any]) -> None:
    body = yaml.dump(config, Dumper=_PlainDumper, sort_keys=False)
    path.write_text("%YAML 1.1\n---\n" + body)


def _objection(rule: Rule) -> str | None:
    if len(rule.text.encode()) > LENGTH_MAX:
        return f"it is over {LENGTH_MAX:,} bytes long"
    if rule.is_filter:
        try:
            filters.parse(rule.text)
        except ValueError as error:
            return str(error)
    return None


class Suricata:
    RELOADED: ClassVar[str] = "rule reload complete"
    RULES: ClassVar[str] = RULES
    SAFE_OPTIONS: ClassVar[re.Pattern[str]] = re.compile(
        r"(?!.*(file$|filename|dir|path$|cache|profiling))(vars|stream|flow|flow-timeouts|defrag|host"
        r"|pcre|app-layer|decoder|detect|exception-policy|vlan)(\..*)?"
    )

    def __init__(
        self,
        step: Inspect,
        home_net: list[Network],
        rules: RuleSet,
        base: Path,
        max_flows: int = DEFAULT_MAX_FLOWS,
    ) -> None:
        self._install = install.find()
        self._capacity = Capacity.of(step, max_flows)
        self._step = step
        self._home_net = home_net
        self._rule_set = rules
        groups = base_config(home_net)["vars"].values()
        variables = {name for group in groups for name in group}
        variables |= {key.rpartition(".")[2] for key in step.options if key.startswith("vars.")}
        kept, rejected = screening.screen(rules.statements(), variables, _objection, False)
        self._rejected = rules.rejected + rejected
        self._rules = [each for each in kept if not each.is_filter]
        parsed = (filters.parse(each.text) for each in kept if each.is_filter)
        self._filters = "".join(f"{line}\n" for each in parsed for line in each.lines())
        self._options: dict[str, str] = {}
        self._files: dict[str, Path] = {}
        for key, value in step.options.items():
            where = ("options", key)
            if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key, re.ASCII) or not value.isprintable():
                raise FieldError(where, "use a dotted name from suricata.yaml and a one-line value")
            if _OURS.match(key):
                raise FieldError(where, "Tandem sets this itself. Remove it")
            if not key.endswith("-file"):
                self._options[key] = value
            elif (path := (base / value).absolute()).is_file():
                self._files[key] = path
            else:
                raise FieldError(where, f"{path} is not a file. Correct the path")

    def describe(self) -> str:
        return self._install.describe()

    def features(self) -> list[str]:
        return ["metadata", "hyperscan"]

    def cargo(self) -> Cargo:
        return self._install.cargo()

    def write_config(self, folder: Path, site: Site = HOST) -> None:
        self.describe()
        folder.mkdir()
        for key, path in self._files.items():
            shutil.copyfile(path, folder / key)
        classes, references = (folder / name for name in TABLES)
        known = tables.merged(self._rule_set.tables)
        classes.write_text(known.classification_text())
        references.write_text(known.reference_text())
        rules = "".join(f"{rule.text}\n" for rule in self._rules)
        (folder / RULES).write_bytes(rules.encode())
        thresholds = folder / "threshold-file"  # the step's own, if it has one
        with thresholds.open("a") as file:
            file.write("\n" + self._filters)
        edition.write(folder, self._rule_set, self._step.rules, rules + self._filters)
        config: dict[str, Any] = base_config(self._home_net) | {
            **self._install.config(site),
            "tandem": {"ips": self._step.mode == "ips"},
            "default-log-dir": site(folder),
            "default-rule-path": site(folder),
            "rule-files": [RULES],
            "classification-file": site(classes),
            "reference-config-file": site(references),
            "threshold-file": site(thresholds),
        }
        if settings.allows(settings.UNSAFE_RULES):
            config["security"] = {"lua": {"allow-rules": True}}
            config["datasets"] = {"rules": {"allow-write": True, "allow-absolute-filenames": True}}
        # A reload takes these from the file, and not from the command line.
        config |= {key: site(folder / key) for key in self._files if "." not in key}
        for key, value in self._options.items():
            if match := re.fullmatch(r"vars\.((?:address|port)-groups)\.([^.]+)", key):
                config["vars"][match[1]][match[2]] = value
        write_yaml(folder / "suricata.yaml", config)

    def _command(self, folder: Path, site: Site, *arguments: str) -> list[str]:
        given = inline.settings(self._step, self._capacity, len(self._rules))
        given |= self._options | {key: site(folder / key) for key in self._files}
        options = [word for pair in given.items() for word in ("--set", "=".join(pair))]
        return [
            *self._install.command(site),
            "-c",
            site(folder / "suricata.yaml"),
            *arguments,
            *options,
        ]

    def config_text(self, folder: Path) -> str:
        self.write_config(folder)
        command = shlex.join(self._command(folder, HOST))
        return f"# {command}\n{(folder / 'suricata.yaml').read_text()}"

    def try_out(self, folder: Path) -> RuleReport:
        self.write_config(folder)
        result = subprocess.run(
            # Compiling the patterns for Hyperscan would only take time.
            self._command(folder, HOST, "-T", "--set", "mpm-algo=ac", "--set", "spm-algo=bm"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        report = self.read_log(result.stdout)
        if result.returncode != 0 and len(report.rejected) == len(
            self._rejected
        ):  # a check fails on any bad rule
            raise RefusalError(report.errors or result.stdout.splitlines()[-3:])
        return report

    def worker(self, folder: Path, config: Path, alerts: Path, replay: bool, site: Site) -> Job:
        command = self._command(
            folder,
            site,
            *("--capture-plugin", "tandem", "--capture-plugin-args", site(config)),
            *("--set", f"outputs.0.eve-log.filename={site(alerts)}"),
            # Suricata varies its inspection chunks against evasion; a replay should repeat.
            *(("--set", "tandem.replay=true", "--no-random") if replay else ()),
        )
        return Job(command, reads=self._install.reads())

    def check_reload(self, running: Path) -> None:
        """It builds a second detection engine, which shares no limit with the first."""

    def prepare_reload(self, alerts: Path) -> signal.Signals:
        return signal.SIGUSR2

    def read_log(self, log: str) -> RuleReport:
        notes = self._rule_set.notes + inline.warnings(self._capacity, len(self._rules))
        report = RuleReport(rejected=list(self._rejected), notes=notes)
        for line in log.splitlines():
            try:
                event = json.loads(line)
                level, message = event["log_level"], event["engine"]["message"].strip()
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                if line.startswith(("Error:", "E:")):
                    report.errors.append(line.partition(": ")[2])
                continue
            if loaded := _LOADED.search(message):
                report.loaded = int(loaded[1])
            elif level == "Error" and (rejected := _REJECTED.search(message)):
                reason = report.errors[0][:200] if report.errors else "Suricata cannot read it"
                for rule in self._rules[int(rejected[1]) - 1 : int(rejected[1])]:
                    reason = dialects.explained(rule, reason, dialects.SURICATA)
                    report.rejected.append(rule.rejection(reason))
                report.errors.clear()
            elif message == "Loading signatures failed.":
                report.failed = True
            elif level == "Error":
                report.errors.append(message)
        report.rejected = in_order(report.rejected)
        return report
