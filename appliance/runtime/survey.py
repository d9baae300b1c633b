"""Asks all parts of a live chain at once how they are, so that none waits for one that hangs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from appliance.runtime import port_states
from appliance.runtime.instance import ANSWER_SECONDS, DATABASE, SWITCH, Instance
from appliance.runtime.port_states import PortState
from tandem_ovs.port_reports import PortReport
from tandem_ovs.shared_uplink import Counted
from tandem_ovs.switch import SwitchError

SILENCE_SECONDS = 2.5
"""A program that has not answered by then is reported. Emulated guests have longer."""

Reply = dict[str, Any] | None


@dataclass(frozen=True)
class SwitchReport:
    ports: dict[str, PortReport]
    errors: dict[str, str]
    """Why it could not set up some of the ports that it lacks."""
    lost_rules: int
    counted: dict[Counted, int] = field(default_factory=dict)
    """By the rules of a chain with several inside ports."""


@dataclass(frozen=True)
class Survey:
    dead: set[str]
    stopped: dict[str, int]
    """The process ID of each program that a signal has stopped."""
    replies: dict[str, Reply]
    """Each function's, to `status`."""
    guests: dict[str, Reply]
    """What each function's relay says of its guest."""
    switch: SwitchReport | None
    kernel_ports: dict[str, PortState]

    def is_halted(self, *programs: str) -> bool:
        """Whether any of these is dead or stopped."""
        return any(each in self.dead or each in self.stopped for each in programs)


def _ask_switch(instance: Instance, has_database: bool) -> SwitchReport | None:
    switch, numbers = instance.switch, instance.record.port_numbers
    try:
        ports = switch.ports(numbers, SILENCE_SECONDS)
        lost = switch.lost_rules(SILENCE_SECONDS)
        counted = switch.counted(SILENCE_SECONDS) if "inside2" in numbers else {}
    except SwitchError:
        return None
    errors = {}
    with suppress(SwitchError):  # that the port is gone is said all the same
        for name in numbers.keys() - ports.keys() if has_database else ():
            errors[name] = switch.port_error(name, SILENCE_SECONDS)
    return SwitchReport(ports, errors, lost, counted)


def ask_switch_counters(instance: Instance) -> SwitchReport | None:
    """Without a look at its rules and errors. None if it does not answer."""
    switch, numbers = instance.switch, instance.record.port_numbers
    try:
        counted = switch.counted(SILENCE_SECONDS) if "inside2" in numbers else {}
        return SwitchReport(switch.ports(numbers, SILENCE_SECONDS), {}, 0, counted)
    except SwitchError:
        return None


def _ask(instance: Instance, function: str, command: str) -> Reply:
    emulated = instance.record.accelerator == "tcg"
    seconds = ANSWER_SECONDS["tcg"] if emulated else SILENCE_SECONDS
    return instance.request(function, {"command": command}, seconds, [])


def functions_of(instance: Instance) -> list[str]:
    """Without those that an edit is starting or stopping. An old record does not list them."""
    programs = (each for each in instance.record.programs if each.role in ("front", "worker"))
    return instance.record.functions or list(dict.fromkeys(each.function for each in programs))


def take(instance: Instance) -> Survey:
    """Of a chain that is ready. A program that is dead or stopped is not asked."""
    processes, programs = instance.processes(), instance.record.programs
    dead = {each.name for each in processes if not each.alive()}
    stopped = {each.name: each.pid for each in processes if each.stopped()}
    halted = dead | stopped.keys()
    functions = [name for name in functions_of(instance) if not {name, f"{name}-guest"} & halted]
    in_guests = {each.function for each in programs if each.role == "guest"} & set(functions)
    with ThreadPoolExecutor(len(functions) + len(in_guests) + 1) as threads:
        replies = {name: threads.submit(_ask, instance, name, "status") for name in functions}
        guests = {name: threads.submit(_ask, instance, name, "guest") for name in in_guests}
        kernel_ports = threads.submit(port_states.of, instance)
        # A switch whose database has died goes on forwarding, but answers nobody.
        is_mute = SWITCH in halted or DATABASE in dead
        switch = None if is_mute else _ask_switch(instance, DATABASE not in halted)
    return Survey(
        dead,
        stopped,
        {name: reply.result() for name, reply in replies.items()},
        {name: reply.result() for name, reply in guests.items()},
        switch,
        {each.name: each for each in kernel_ports.result()},
    )
