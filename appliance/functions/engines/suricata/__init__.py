"""Configures Debian's Suricata to run as a worker, through our capture plug-in."""

import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml

from appliance.chain.model import DEFAULT_MAX_FLOWS
from appliance.chain.steps.inspect import Inspect
from appliance.chain.steps.status import HoldingRules
from appliance.core import settings
from appliance.core.networks import Network
from appliance.functions.engines import excepting, hyperscan
from appliance.functions.engines.capacity import Capacity
from appliance.functions.engines.interface import Engine
from appliance.functions.engines.profile import Profile
from appliance.functions.engines.report import (
    RefusalError,
    RuleReport,
    Running,
    Verdicts,
    consequences,
    in_order,
)
from appliance.functions.engines.suricata import (
    beside_rules,
    catalogue,
    changes,
    datasets,
    inline,
    install,
    messages,
    options,
    protocol_records,
    reputation,
    stored_lists,
    updates,
)
from appliance.functions.engines.suricata.binding import Bound
from appliance.functions.engines.suricata.list_rules import ListRules
from appliance.functions.engines.suricata.notation import SuricataNotation
from appliance.functions.engines.updating import Updater
from appliance.functions.invocation import HOST, GuestFiles, Invocation, PathMap
from appliance.rules import filters, provenance, screening, stubs, syntax, tables
from appliance.rules.sources import TABLES, RuleSet
from appliance.rules.syntax import Rejection, Rule

RULES = "all.rules"
LENGTH_MAX = 8190
"""Suricata cuts longer lines in two."""
CACHE = "suricata"

_CACHING = "detect.sgh-mpm-caching"


class _PlainDumper(yaml.CSafeDumper):
    """Suricata reads no YAML aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def base_config(home_net: list[Network]) -> dict[str, Any]:
    defaults = Path(__file__).with_name("defaults.yaml").read_text()
    config: dict[str, Any] = yaml.load(defaults, yaml.CSafeLoader)
    home = "[" + ",".join(map(str, home_net)) + "]"
    groups = config["vars"]["address-groups"]
    config["vars"]["address-groups"] = {"HOME_NET": home} | groups
    return config


def _as_yaml(config: dict[str, Any]) -> str:
    return "%YAML 1.1\n---\n" + yaml.dump(config, Dumper=_PlainDumper, sort_keys=False)


def write_yaml(path: Path, config: dict[str, Any]) -> None:
    path.write_text(_as_yaml(config))


def _check_filter(found: filters.Filter) -> None:
    """Raises ValueError for Snort's forms, of which Suricata says only that a pattern failed."""
    if isinstance(found, filters.RateFilter) and found.apply_to:
        raise ValueError("only Snort has `apply_to`")
    if isinstance(found, filters.Suppression) and "!" in (found.ip or ""):
        raise ValueError(
            "Suricata takes no `!` in a suppression. List the addresses, or name a variable that "
            "has the `!`"
        )


def _objection(rule: Rule) -> str | None:
    if len(rule.text) > LENGTH_MAX // 4 and len(rule.text.encode()) > LENGTH_MAX:
        return f"it is over {LENGTH_MAX:,} bytes long"
    if rule.is_filter:
        try:
            _check_filter(filters.parse(rule.text))
        except ValueError as error:
            return str(error)
    return stubs.of_built_in(rule)


@dataclass(frozen=True)
class _Screened:
    rules: list[Rule]
    filters: str
    """For the threshold file."""
    rejected: list[Rejection]
    notes: list[str]
    data: Bound


class Suricata:
    RELOADED: ClassVar[str] = "rule reload complete"
    RULES: ClassVar[str] = RULES
    ALERT_QUEUE: ClassVar[str] = "packet-alert-max"
    UPDATER: ClassVar[Updater | None] = updates.SuricataUpdater()
    SAFE_OPTIONS: ClassVar[re.Pattern[str]] = re.compile(
        r"(?!.*(file$|filename|dir|path$|cache|profiling))(vars|stream|flow|flow-timeouts|defrag|host"
        r"|pcre|app-layer|decoder|detect|exception-policy|vlan|packet-alert-max)(\..*)?"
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
        self._options = options.read(step.options, base, self._install.root)
        own_categories = self._options.files.get(reputation.CATEGORIES_OPTION)
        self._reputation = reputation.Reputation(own_categories)
        in_path = step.mode == "ips"
        self._lists = ListRules(rules.lists, in_path, self._options.values, self._reputation)
        self._description = ""
        self._profiled = False

    @cached_property
    def _screened(self) -> _Screened:
        groups = base_config(self._home_net)["vars"].values()
        variables = {name for group in groups for name in group}
        variables |= {key.split(".")[-1] for key in self._options.values if key.startswith("vars.")}
        kept, rejected = screening.screen(self._rule_set.enabled(), variables, _objection, False)
        data = beside_rules.bind(kept, self._rule_set, self._reputation, _objection)
        kept, notes = excepting.apply(data.rules, self._rule_set.exceptions, self._notation())
        kept, unbound = self._lists.bind(kept)
        parsed = (filters.parse(each.text) for each in kept if each.is_filter)
        return _Screened(
            rules=[each for each in kept if not each.is_filter] + self._lists.rules,
            filters="".join(f"{line}\n" for each in parsed for line in each.lines()),
            rejected=self._rule_set.rejected + rejected + data.rejected + unbound,
            notes=data.notes + notes,
            data=data,
        )

    def _notation(self) -> SuricataNotation:
        start, given = "vars.address-groups.", self._options.values.items()
        own = {key.removeprefix(start): value for key, value in given if key.startswith(start)}
        groups = base_config(self._home_net)["vars"]["address-groups"]
        return SuricataNotation(groups | own, LENGTH_MAX)

    @property
    def _rules(self) -> list[Rule]:
        return self._screened.rules

    @cached_property
    def _sized(self) -> Capacity:
        """Which lists are loaded is known only once the rules have been screened."""
        data_bytes = self._screened.data.memory_bytes
        return replace(self._capacity, list_bytes=self._lists.memory_bytes + data_bytes)

    @cached_property
    def _rule_file(self) -> bytes:
        return syntax.as_file(self._rules)

    @cached_property
    def _tables(self) -> tables.Tables:
        return tables.merged(self._rule_set.tables, self._install.root / "etc/suricata")

    @cached_property
    def _circumstances(self) -> bytes:
        """All but the rules that decides whether Suricata takes one."""
        step = self._step.model_copy(update={"options": self._options.values})
        facts = (
            *(self._install.packages(), self._install.plugin.stat().st_mtime_ns),
            *(base_config(self._home_net), inline.settings(step, self._capacity, 0), step.mode),
            *(self._options.values, self._tables, settings.allows(settings.UNSAFE_RULES)),
            {key: path.read_bytes() for key, path in self._options.files.items()},
        )
        return repr(facts).encode()

    @staticmethod
    def build() -> str:
        return repr(install.find().packages())

    def describe(self) -> str:
        self._description = self._description or self._install.describe()
        return self._description

    def features(self) -> list[str]:
        return ["metadata", "hyperscan"]

    def guest_files(self) -> GuestFiles:
        return self._install.guest_files()

    def _settings(self) -> dict[str, str]:
        step = self._step.model_copy(update={"options": self._options.values})
        own = inline.settings(step, self._sized, len(self._rules))
        own |= stored_lists.settings(self._rule_set.lists)
        return options.over(own, self._options.values)

    def _cache_settings(self, folder: Path | None) -> dict[str, str]:
        if not folder or self._options.values.get(_CACHING, "true").lower() not in catalogue.TRUE:
            return {_CACHING: "false"}
        return {_CACHING: "true", f"{_CACHING}-path": str(folder), f"{_CACHING}-max-age": "0"}

    def write_config(
        self, folder: Path, path_map: PathMap = HOST, running: Path | None = None
    ) -> None:
        config = self._write(folder, path_map)
        given = (self._screened.filters.encode(), beside_rules.digest(folder, self._screened.data))
        provenance.write(folder, self._rule_set, self._rule_file, *given)
        if running:
            stored_lists.inherit(folder, running)
            # The first release's workers run Suricata 7, and name its plug-in only in this file.
            old = yaml.load((running / "suricata.yaml").read_text(), yaml.CSafeLoader)
            write_yaml(folder / "suricata.yaml", config | {"plugins": old["plugins"]})
        if not path_map.is_guest:
            hyperscan.tidy(CACHE)

    def _write(
        self, folder: Path, path_map: PathMap, only: list[Rule] | None = None
    ) -> dict[str, Any]:
        """Returns the content of suricata.yaml, which has none of the dotted settings."""
        self.describe()
        stored_lists.check_memory(self._sized, len(self._rules))
        folder.mkdir()
        stored_lists.write(folder, self._rule_set.lists, self._lists, self._reputation)
        for key, path in self._options.files.items():
            shutil.copyfile(path, folder / key)
        beside_rules.write(folder, self._screened.data)
        classes, references = (folder / name for name in TABLES)
        classes.write_text(self._tables.classification_text())
        references.write_text(self._tables.reference_text())
        (folder / RULES).write_bytes(self._rule_file if only is None else syntax.as_file(only))
        thresholds = folder / "threshold-file"  # the step's own, if it has one
        with thresholds.open("a") as file:
            file.write("\n" + self._screened.filters)
        config: dict[str, Any] = base_config(self._home_net) | {
            **self._install.config(path_map),
            "tandem": {"ips": self._step.mode == "ips", "log-flows": "flow" in self._step.log},
            "default-log-dir": path_map(folder),
            "default-rule-path": path_map(folder),
            "rule-files": [RULES],
            "classification-file": path_map(classes),
            "reference-config-file": path_map(references),
            "threshold-file": path_map(thresholds),
        }
        config["outputs"] += protocol_records.outputs(self._step.log)
        config["vars"]["address-groups"] |= self._lists.variables
        config["datasets"] |= {"limits": datasets.LIMITS}
        unsafe = settings.allows(settings.UNSAFE_RULES)
        config["security"] = config.get("security", {}) | {"lua": {"allow-rules": unsafe}}
        if unsafe:
            config["datasets"] |= {"rules": {"allow-write": True, "allow-absolute-filenames": True}}
        # A reload takes these from the file, and not from the command line.
        config |= {key: path_map(folder / key) for key in self._options.files if "." not in key}
        options.prepare(config, self._settings())
        write_yaml(folder / "suricata.yaml", config)
        return config

    def _command(
        self, folder: Path, path_map: PathMap, cache: Path | None, *arguments: str
    ) -> list[str]:
        given = self._settings() | self._cache_settings(cache)
        given |= {key: path_map(folder / key) for key in self._options.files}
        given |= reputation.settings(folder, path_map)
        return [
            *self._install.command(path_map),
            *("-c", path_map(folder / "suricata.yaml")),
            # Or else it drops a rule with an event that it does not know, and names no line.
            "--strict-rule-keywords=app-layer-event",
            *arguments,
            *(word for pair in given.items() for word in ("--set", "=".join(pair))),
        ]

    def config_text(self, folder: Path) -> str:
        config, cache = self._write(folder, HOST), hyperscan.place(CACHE)
        for name, value in (self._settings() | self._cache_settings(cache)).items():
            config = options.nested(config, name, value)
        return f"# {shlex.join(self._command(folder, HOST, cache))}\n{_as_yaml(config)}"

    def _test(
        self, folder: Path, *mode: str, only: list[Rule] | None = None
    ) -> subprocess.CompletedProcess[str]:
        self._write(folder, HOST, only)
        quickly = ("--set", "mpm-algo=ac")  # it takes the least time to be given patterns
        return subprocess.run(
            self._command(folder, HOST, None, *(mode or ["-T"]), *quickly),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    def option_faults(self, folder: Path | None = None) -> dict[str, str]:
        written = self._options.written
        said = messages.about_options(self._test(folder).stdout, written) if folder else {}
        faults = {written[name]: f"Suricata says: {why[:200]}" for name, why in said.items()}
        return faults | self._options.faults

    def _in_doubt(self, running: Running | None) -> Sequence[int]:
        """The indexes of the rules that Suricata must be asked about."""
        if not running or not (good := changes.known_good(running, RULES, self._circumstances)):
            return range(len(self._rules))
        own = self._options.files.get("threshold-file")
        thresholds = own.read_text(errors="replace") if own else ""
        return changes.in_doubt(self._rules, good, f"{thresholds}\n{self._screened.filters}")

    def try_out(self, folder: Path, running: Running | None = None) -> RuleReport:
        asked = self._in_doubt(running)
        result = self._test(folder, only=[self._rules[index] for index in asked])
        report = self._report(result.stdout, asked)
        # A bad rule fails the test too.
        if result.returncode != 0 and not messages.has_bad_rule(result.stdout):
            last_words = RefusalError(result.stdout.splitlines()[-3:])
            raise report.refusal() if report.errors else last_words
        if running:
            report.notes += stored_lists.reload_notes(self._rule_set.lists, running.folder)
        return report

    def holding_rules(self, folder: Path) -> HoldingRules:
        """The plug-in reads the compiled rules, which a test with one bad rule never has."""
        mode = ("--capture-plugin", "tandem", "--set", "tandem.check=true")
        said = self._test(folder, *mode).stdout
        if found := re.search(r'^\{"holding_rules":(.*)\}$', said, re.M):
            return HoldingRules.model_validate_json(found[1])
        raise RefusalError(self.read_log(said).errors or said.splitlines()[-3:])

    def worker(
        self,
        folder: Path,
        config: Path,
        alerts: Path,
        replay: bool,
        path_map: PathMap,
        events: Path | None = None,
    ) -> Invocation:
        cache = None if path_map.is_guest else hyperscan.folder(CACHE)
        command = self._command(
            folder,
            path_map,
            cache,
            *("--capture-plugin", "tandem", "--capture-plugin-args", path_map(config)),
            *("--set", f"outputs.0.eve-log.filename={path_map(alerts)}"),
            *(("--set", f"{protocol_records.FILENAME_SETTING}={events}") if events else ()),
            # Suricata varies its inspection chunks against evasion; a replay should repeat.
            *(("--set", "tandem.replay=true", "--no-random") if replay else ()),
            *(("--set", "tandem.profile=true") if self._profiled else ()),
        )
        return Invocation(command, reads=[*self._install.reads(), *filter(None, [cache])])

    def check_reload(self, running: Path) -> None:
        """It builds a second detection engine, which shares no limit with the first."""
        stored_lists.check_reload(self._rule_set.lists, running)
        beside_rules.check_reload(self._screened.data, running)

    def prepare_reload(self, alerts: Path) -> signal.Signals:
        return signal.SIGUSR2

    def read_log(self, log: str) -> RuleReport:
        return self._report(log, range(len(self._rules)))

    def _log_of(self, rules: list[Rule]) -> str:
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            return self._test(Path(scratch) / "engine", only=rules).stdout

    def _report(self, log: str, asked: Sequence[int]) -> RuleReport:
        """Of all the rules. The log is of those with these indexes, and the rest are good."""
        rules = [self._rules[index] for index in asked]
        report, refused = messages.about_rules(log, rules, self._log_of)
        if report.loaded + len(refused) == len(asked) and not report.errors:
            basis = changes.digest([self._circumstances, self._rule_file])
            report.verdicts = Verdicts(basis, [asked[each] for each in refused])
        report.loaded += len(self._rules) - len(asked)
        report.rejected += stored_lists.losses(self._lists, log, report.errors)
        report.rejected = in_order(self._screened.rejected + report.rejected)
        report.notes += consequences(self._rule_set, report.rejected)
        said = messages.about_options(log, self._options.written)
        report.notes += self._rule_set.notes + self._screened.notes + self._options.warnings()
        report.notes += [why[:200] for why in said.values() if why not in report.errors]
        report.notes += inline.warnings(self._sized, len(self._rules))
        report.notes += stored_lists.notes(self._rule_set.lists, self._lists)
        return report

    def enable_profile(self) -> None:
        self._profiled = True

    def read_profile(self, log: str) -> Profile | None:
        found = re.search(r'^\{"profile":(.*)\}$', log, re.M)
        return Profile.model_validate_json(found[1]) if found else None


ADAPTER: type[Engine] = Suricata
