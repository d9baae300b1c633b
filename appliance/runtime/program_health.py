"""Which programs of a live chain, and which links between them, are at fault.

A fault is named once, where it lies: a worker whose heartbeats a dead switch does not carry is not
blamed.
"""

from collections.abc import Iterator

from appliance.chain.plan import FRONT
from appliance.chain.replies import Account
from appliance.chain.steps.base import Selective
from appliance.core.errors import Diagnosis
from appliance.runtime.instance import DATABASE, SWITCH, Instance
from appliance.runtime.status import Cause, Traffic, worst
from appliance.runtime.survey import Survey, SwitchReport, functions_of

WORKERS_PORT = f"{FRONT}-workers"


def restart_cure(instance: Instance) -> str:
    return f"Run `tandem down {instance.record.name}`, and start it again"


def switch_cure(instance: Instance) -> str:
    pids = " ".join(str(each.pid) for each in instance.processes(SWITCH))
    return f"Run `kill {pids}`, so that the switch restarts and is set up again"


def outdated(worker: str) -> Diagnosis:
    return Diagnosis(
        f"{worker} is of an earlier release, which cannot serve several shards",
        "Run `sudo tandem images build`, or set `front_cores: 1`",
    )


def death(instance: Instance, name: str, traffic: Traffic) -> Cause:
    return Cause.of("died", name, Diagnosis(f"{name} has died. See {instance.log(name)}"), traffic)


def _is_changing(instance: Instance) -> bool:
    """By the record as it is now. A change saves its rules before the switch has them."""
    record = Instance.open(instance.folder).record
    return record.unfinished is not None and not record.is_interrupted()


class _Examination:
    def __init__(self, instance: Instance, survey: Survey, account: Account | None) -> None:
        self._instance = instance
        self._survey = survey
        self._account = account
        self._programs = {each.name: each for each in instance.record.programs}
        self._functions = functions_of(instance)
        self._unheard = {each.name for each in (account or Account()).workers() if not each.up}
        """The workers that the front end has given up on."""

    def _is_out(self, function: str) -> bool:
        return function in self._unheard or self._survey.replies.get(function) is None

    def _without(self, function: str) -> Traffic:
        """What becomes of traffic while this function does nothing."""
        if function == FRONT:
            return "stopped"
        record = self._instance.record
        for index, step in record.chain.inspect_steps():
            names = [self._instance.worker_name(index, n) for n in range(step.worker_count())]
            others = (name for name in names if name != function)
            if function in names and all(map(self._is_out, others)):
                return self._without_step(step)
        return "passes"

    @staticmethod
    def _without_step(step: Selective) -> Traffic:
        if step.is_passive() or step.fails_open():
            return "passes"
        return "stopped" if step.sees_everything() else "partial"

    def _is_relay(self, name: str) -> bool:
        return f"{name}-guest" in self._programs

    def _without_program(self, name: str) -> Traffic:
        program = self._programs[name]
        if name == SWITCH:
            return "stopped"
        if program.role == "guest" or (name == program.function and not self._is_relay(name)):
            return self._without(program.function)
        return "passes"

    def _halted(self) -> Iterator[Cause]:
        for name in self._programs:
            if name in self._survey.dead:
                yield death(self._instance, name, self._without_program(name))
            elif pid := self._survey.stopped.get(name):
                what = "does not answer" if name in self._unheard else "is stopped"
                cure = f"A signal has stopped it. Run `kill -CONT {pid}`"
                found = Diagnosis(f"{name} {what}", cure)
                yield Cause.of("stopped", name, found, self._without_program(name))

    def _silent_switch(self) -> Cause:
        log = f"See {self._instance.log(SWITCH)}"
        if not self._instance.switch.bridge_socket.exists():
            found = Diagnosis("the switch is starting again", log)
            return Cause.of("silent", SWITCH, found, "stopped")
        cure = "It waits for its database" if self._survey.is_halted(DATABASE) else log
        found = Diagnosis("the switch does not answer, so its drops are not counted here", cure)
        return Cause.of("silent", SWITCH, found, "unknown")

    def _silent(self, function: str) -> Cause:
        who = "the front end" if function == FRONT else function
        cure = f"It is starting, or it hangs. See {self._instance.log(function)}"
        traffic = self._without(function)
        if any(e.outdated for e in (self._account or Account()).workers() if e.name == function):
            return Cause.of("silent", function, outdated(function), traffic)
        if self._survey.replies.get(function) is not None and function != FRONT:
            cure = "It runs, but its heartbeats do not come back through the switch"
        elif self._is_relay(function) and function not in self._unheard and traffic != "passes":
            traffic = "unknown"  # it may be only the relay
        return Cause.of("silent", function, Diagnosis(f"{who} does not answer", cure), traffic)

    def _cut_links(self, switch: SwitchReport, silent: list[str]) -> Iterator[Cause]:
        for name in self._instance.record.port_numbers:
            function = FRONT if name.startswith(f"{FRONT}-") else name
            if function not in self._functions:
                continue
            if (port := switch.ports.get(name)) is None:
                why = switch.errors.get(name) or "the switch has lost that port"
                cure = restart_cure(self._instance)
            elif not port.enabled:
                why, cure = "that port is turned off in the switch", switch_cure(self._instance)
            elif port.link or function in silent or self._is_halted(function):
                continue
            else:
                why = "it is not connected to the switch"
                log = self._instance.log(SWITCH)
                cure = f"That takes a few seconds after a restart. If it lasts, see {log}"
            found = Diagnosis(f"the link {name} is cut: {why}", cure)
            yield Cause.of("link_cut", name, found, self._without_link(name, function))

    def _without_link(self, name: str, function: str) -> Traffic:
        if name != WORKERS_PORT:
            return self._without(function)
        steps = (step for _, step in self._instance.record.chain.inspect_steps())
        return worst(self._without_step(step) for step in steps if not step.shares_memory())

    def _is_halted(self, function: str) -> bool:
        return self._survey.is_halted(function, f"{function}-guest")

    def causes(self) -> Iterator[Cause]:
        survey, switch = self._survey, self._survey.switch
        yield from self._halted()
        if switch is None and not survey.is_halted(SWITCH):
            yield self._silent_switch()
        silent = [
            name
            for name in self._functions
            if not self._is_halted(name)
            and (self._account if name == FRONT else survey.replies.get(name)) is None
        ]
        yield from map(self._silent, silent)
        if switch is None:
            if not survey.is_halted(SWITCH):
                yield from map(self._silent, self._not_explained(silent))
            return
        cuts = list(self._cut_links(switch, silent))
        yield from cuts
        if switch.lost_rules and not _is_changing(self._instance):
            problem = f"the switch lacks {switch.lost_rules} of its rules"
            found = Diagnosis(problem, switch_cure(self._instance))
            yield Cause.of("rules_lost", SWITCH, found, "stopped")
        elif all(each.subject != WORKERS_PORT for each in cuts):
            yield from map(self._silent, self._not_explained(silent + [e.subject for e in cuts]))

    def _not_explained(self, blamed: list[str]) -> list[str]:
        """The workers that send no heartbeat for no reason that has been given."""
        return sorted(n for n in self._unheard if n not in blamed and not self._is_halted(n))


def causes(instance: Instance, survey: Survey, account: Account | None) -> list[Cause]:
    """`account` is the front end's, if it has given one."""
    return list(_Examination(instance, survey, account).causes())
