"""Sets up and questions one switch.

All of its files are in one folder, and its daemons are meant to run in a network namespace of
their own. It shares no socket, database, datapath or tap device with any other Open vSwitch.
"""

import os
import socket
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tandem_ovs import offloader, port_reports, shared_uplink, steering
from tandem_ovs.pollers import Pollers
from tandem_ovs.port_reports import PortReport
from tandem_ovs.ports import FUNCTION_MTU, Port, quote

VSWITCHD = Path("/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk")
DATABASE_SERVER = Path("/usr/sbin/ovsdb-server")
SCHEMA = Path("/usr/share/openvswitch/vswitch.ovsschema")
BRIDGE = "tandem"
COMMAND_SECONDS = 60

IDLE_SLEEP_MICROSECONDS = 200
"""The poller's longest nap, which a frame from a PCI port may have to wait out. Other ports wake
it: see dataplane/edge/sleep.h."""

CACHED_FLOW_IDLE_MS = 2000
"""Each change of rules has the switch check every flow in its cache, so idle ones go early."""

SHARED_CORE_SLACK_NS = 50_000


class SwitchError(Exception):
    """An Open vSwitch command failed."""


def _listens(path: Path) -> bool:
    """A socket's file is there a moment before it takes connections."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        return probe.connect_ex(str(path)) == 0


def sleep_in_earnest(pid: int) -> None:
    """For a switch that shares its core. Between bursts its poller naps for a microsecond or two
    at a time, and going to sleep and waking cost more than that."""
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):  # a thread may end, and a container may forbid this
            if (thread / "comm").read_text().startswith("pmd-"):
                Path(f"/proc/{thread.name}/timerslack_ns").write_text(str(SHARED_CORE_SLACK_NS))


class Switch:
    def __init__(self, folder: Path, replace_file: Callable[[Path, str], None]) -> None:
        """`replace_file` must be atomic: a switch that restarts reads its rules at any time."""
        self.folder = folder
        self._replace_file = replace_file
        self.database_socket = folder / "db.sock"
        self.bridge_socket = folder / f"{BRIDGE}.mgmt"
        self.environment = {
            f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")
        }

    def _run(
        self, *command: str, stdin: str = "", seconds: float = COMMAND_SECONDS, also_good: int = 0
    ) -> str:
        """`also_good` is an exit status that is no failure."""
        try:
            result = subprocess.run(
                command,
                env=os.environ | self.environment,
                input=stdin,
                capture_output=True,
                text=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise SwitchError(f"{command[0]} got no answer from the switch") from None
        if result.returncode not in (0, also_good):
            raise SwitchError(result.stderr.strip())
        return result.stdout

    def _vsctl(self, *arguments: str) -> str:
        return self._run("ovs-vsctl", f"--db=unix:{self.database_socket}", *arguments)

    def _ofctl(self, command: str, *arguments: str, stdin: str = "") -> str:
        target = f"unix:{self.bridge_socket}"
        return self._run(
            "ovs-ofctl", "-O", "OpenFlow13", "--no-names", command, target, *arguments, stdin=stdin
        )

    def _daemon_options(self, name: str) -> list[str]:
        return [f"--unixctl={self.folder}/{name}.ctl", "-vconsole:warn", "-vsyslog:off"]

    def prepare_database(self) -> list[str]:
        """Make an empty database, and return the command that serves it."""
        self.folder.mkdir()
        database = str(self.folder / "conf.db")
        self._run("ovsdb-tool", "create", database, str(SCHEMA))
        remote = f"--remote=punix:{self.database_socket}"
        return [str(DATABASE_SERVER), database, remote, *self._daemon_options("database")]

    def prepare_daemon(
        self,
        dpdk: list[str],
        pollers: Pollers,
        edge_driver: Path,
        spins: bool = False,
        hardware_offload: bool = False,
    ) -> list[str]:
        """Configure the switch in its running database, and return the command that runs it.
        The pollers of one that `spins` never sleep."""
        longest_nap = 0 if spins else IDLE_SLEEP_MICROSECONDS
        settings = {
            "dpdk-init": "true",
            "dpdk-extra": " ".join(dpdk),
            **pollers.switch_settings(),
            "pmd-sleep-max": longest_nap,
            "pmd-maxsleep": longest_nap,  # its name before Open vSwitch 3.2
            "max-idle": CACHED_FLOW_IDLE_MS,
            "shared-mempool-config": FUNCTION_MTU,
            "hw-offload": str(hardware_offload).lower(),
        }
        config = [f"other_config:{key}={quote(value)}" for key, value in settings.items()]
        bridge = ["set", "bridge", BRIDGE, "datapath_type=netdev", "fail_mode=secure"]
        self._vsctl(
            *("--no-wait", "init", "--", "set", "Open_vSwitch", ".", *config),
            *("--", "add-br", BRIDGE, "--", *bridge),
        )
        # DPDK's own -d refuses a library below any world-writable folder, and LD_PRELOAD splits
        # a path at spaces. A link in our folder has neither trouble.
        driver = self.folder / edge_driver.name
        driver.symlink_to(edge_driver)
        (self.folder / offloader.PROGRAMS).symlink_to(edge_driver.with_name(offloader.PROGRAMS))
        return [
            *("env", f"LD_PRELOAD={driver}", *pollers.environment()),
            *(str(VSWITCHD), f"unix:{self.database_socket}", "--disable-system"),
            *self._daemon_options("switch"),
        ]

    def database_is_ready(self) -> bool:
        return _listens(self.database_socket)

    def is_ready(self) -> bool:
        return _listens(self.bridge_socket)

    def answers(self) -> bool:
        """A switch that is at work greets whoever connects."""
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.settimeout(1)
            probe.connect(str(self.bridge_socket))
            return bool(probe.recv(64))
        return False

    def steer(
        self, links: list[steering.Link], numbers: dict[str, int], keep_others: bool = False
    ) -> None:
        """Rules that stay the same are not disturbed."""
        for link in (each for each in links if isinstance(each, offloader.Offloader)):
            if not (keep_others and link.in_kernel):  # it may still have several inside ports
                settings = link.settings(self.folder, self.bridge_socket)
                self._replace_file(self.folder / offloader.SETTINGS, settings)
        path = self.folder / "rules"
        rules = [
            *(path.read_text().splitlines() if keep_others else []),
            *steering.rules(links, numbers),
        ]
        by_match = {rule.partition(",actions=")[0]: rule for rule in rules}
        self._replace_file(path, "\n".join(by_match.values()))
        self.restore_rules()
        if keep_others:  # or for a moment, the datapath would go on dropping what it had cached
            control = str(self.folder / "switch.ctl")
            self._run("ovs-appctl", "-t", control, "revalidator/wait")

    def restore_rules(self) -> None:
        """A switch that is started again finds its ports in the database, but not its rules. One
        that has gone on running keeps the MAC addresses that it has learned. Its offloaded flows
        go back to the front end, which offloads them again."""
        cookie = shared_uplink.LEARNED
        learned = self._ofctl("dump-flows", f"cookie={cookie:#x}/{cookie:#x}", "--no-stats")
        self._ofctl("replace-flows", "-", stdin=learned + (self.folder / "rules").read_text())

    def forget_macs(self, number: int) -> None:
        """Those that it has learned on the port with this number."""
        self._ofctl("del-flows", f"cookie={shared_uplink.LEARNED | number:#x}/-1")

    def add_port(self, port: Port, number: int, pinning: Sequence[str] = ()) -> None:
        """`pinning` is from Pollers.port_settings()."""
        self._vsctl(
            *("add-port", BRIDGE, port.name, "--", "set", "Interface", port.name),
            *(f"ofport_request={number}", *port.settings(), *pinning),
        )
        # ovs-vsctl exits with 0 even when the port could not be set up.
        if problem := self.port_error(port.name):
            raise SwitchError(f"port {port.name}: {problem}")

    def set_port(self, number: int, is_up: bool) -> None:
        """A NIC's driver takes its link down too, if it can."""
        self._ofctl("mod-port", str(number), "up" if is_up else "down")

    def remove_port(self, name: str) -> None:
        self._vsctl("--if-exists", "del-port", BRIDGE, name)

    def port_names(self) -> list[str]:
        """Those in its database."""
        return self._vsctl("list-ports", BRIDGE).split()

    def port_error(self, name: str, seconds: float = COMMAND_SECONDS) -> str:
        """Why the switch could not set up a port that is in its database, or nothing."""
        database = f"--db=unix:{self.database_socket}"
        question = ("--bare", "--columns=error", "find", "Interface", f"name={quote(name)}")
        return self._run("ovs-vsctl", database, *question, seconds=seconds).strip()

    def _question(self, seconds: float, command: str, *arguments: str, also_good: int = 0) -> str:
        """OpenFlow 1.4 is the first version to carry a driver's own counters."""
        words = ("-O", "OpenFlow14", "--no-names", command, f"unix:{self.bridge_socket}")
        return self._run("ovs-ofctl", *words, *arguments, seconds=seconds, also_good=also_good)

    def ports(self, numbers: dict[str, int], seconds: float) -> dict[str, PortReport]:
        """Those of these ports that the switch has, as they are now.

        Left alone, the switch reads a NIC's link every 5 s, and the database's columns lag behind
        that. It also reads the link whenever it is asked for counters, so those come first.
        """
        counters = self._question(seconds, "dump-ports")
        found = port_reports.parse(counters, self._question(seconds, "dump-ports-desc"))
        return {name: found[number] for name, number in numbers.items() if number in found}

    def counted(self, seconds: float) -> dict[shared_uplink.Counted, int]:
        """The packets of a shared uplink's rules, up to half a second late."""
        others = shared_uplink.LEARNED | offloader.ROUTE_COOKIE
        rules = self._question(seconds, "dump-flows", f"cookie=0/{others:#x}")
        return shared_uplink.counted(rules)

    def lost_rules(self, seconds: float) -> int:
        """How many of its saved rules the switch lacks, or has with other actions."""
        lines = self._question(seconds, "diff-flows", str(self.folder / "rules"), also_good=2)
        return sum(line.startswith("+") for line in lines.splitlines())
