"""The two programs of a chain's switch, each with the CPUs and namespaces that it needs."""

from pathlib import Path

from appliance.chain.model import Chain
from appliance.host import mellanox, native, vm_sockets
from appliance.host.processes import Program
from appliance.host.topology import Topology
from appliance.runtime import dpdk, lent_interfaces, seal
from appliance.runtime.allocation import Allocation
from appliance.runtime.instance import DATABASE, SWITCH, Instance


class SwitchPrograms:
    def __init__(self, instance: Instance, pci_devices: list[str]) -> None:
        self._instance = instance
        self._pci_devices = pci_devices
        self._lent = [name for address in pci_devices for name in mellanox.interfaces(address)]

    def _program(self, name: str, command: list[str], socket: Path) -> Program:
        environment = self._instance.switch.environment | seal.switch_environment(self._instance)
        return Program(
            name=name, role="switch", command=command, environment=environment, sockets=[socket]
        )

    def database(self) -> Program:
        switch, folder = self._instance.switch, self._instance.folder
        program = self._program(DATABASE, switch.prepare_database(), switch.database_socket)
        if not self._lent:
            return program
        lent_interfaces.note(folder, self._lent)
        return lent_interfaces.holding(folder, program)

    def daemon(self, host: Topology, found: Allocation, chain: Chain | None) -> Program:
        """Once the database is ready. `chain` is None for a replay."""
        ports = chain.ports if chain else None
        switch, folder = self._instance.switch, self._instance.folder
        devices = [word for address in self._pci_devices for word in ("-a", address)]
        memory = dpdk.switch_arguments(host, found.page_mb, found.switch_nodes, found.pool_buffers)
        command = switch.prepare_daemon(
            memory + (devices or ["--no-pci"]),
            self._instance.record.pollers,
            native.path("tandem-edge.so"),
            spins=SWITCH in found.spinning,
            hardware_offload=chain is not None and chain.fast_path == "hardware",
        )
        command = ["env", f"TANDEM_POOL_BUFFERS={found.pool_buffers}", *command]
        if found.packs:  # for dataplane/edge/sleep.c
            command = ["env", "TANDEM_PACKING=1", *command]
        if ports and (ports.has_named_socket or ports.shares_uplink):  # an edit may add a socket
            command = vm_sockets.following_no_links(command)
        command = ["taskset", "--cpu-list", ",".join(map(str, found.switch_threads_cpus)), *command]
        program = self._program(SWITCH, command, switch.bridge_socket)
        return lent_interfaces.joining(folder, program, DATABASE) if self._lent else program
