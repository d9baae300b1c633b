"""Examines the host, and gives the cure for whatever would stop or slow a chain."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from appliance import supported
from appliance.chain import chainfile, plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Chain
from appliance.chain.ports import is_pci_address
from appliance.core import paths, settings
from appliance.core.errors import TandemError
from appliance.functions import inspection, programs
from appliance.functions.engines import UPDATERS
from appliance.host import commands, facts, native, stacked, system_packages
from appliance.images import manifest
from appliance.runtime import choice, port_checks, reservations
from appliance.runtime.proposal import Proposal, propose
from appliance.service import cluster_findings, engine_updates, feed_health, watching
from appliance.service.findings import Finding as Finding
from appliance.service.findings import Status
from appliance.service.placement_findings import hugepages, pinning
from tandem_ovs import switch
from tandem_ovs.ports import FRAME_MAX

INSTALL = "Install Tandem again, as docs/reference/install.md describes"
CORRECT = "Correct that first"


def _cpu_flags() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next((line for line in lines if line.startswith("flags")), "").split())


def cpu(flags: set[str], cores: int, pollers: int) -> Finding:
    if missing := sorted({"ssse3", "sse4_2"} - flags):
        return Finding(
            "cpu",
            "failed",
            f"DPDK and Hyperscan need {' and '.join(missing)}, which this CPU lacks",
            "Use an x86-64 CPU from 2009 or later. Give a VM `-cpu host`",
        )
    if cores < pollers:
        detail = f"{cores} cores for {pollers} polling processes, which will take turns"
        return Finding("cpu", "warning", detail, f"For full speed, use {pollers} cores or more")
    return Finding("cpu", "ok", f"{cores} cores, with SSE 4.2")


def _placement(file: ChainFile) -> list[Finding]:
    """Of the chain's programs on the host's CPUs and memory."""
    chain, planned = file.chain, plan.live(file.chain)
    cores = reservations.cores_beside(chain.name)
    usable = len(cores.host.shared | cores.host.isolated)
    threads = sum(1 + len(each.threads) for each in planned.functions)
    processor = cpu(_cpu_flags(), usable, chain.switch_cores + threads)
    try:
        in_guests = choice.runtime_name(chain, None) == "vm"
        request = choice.request(file, planned, in_guests, cores.host)
    except TandemError as error:
        return [processor, Finding.of("pinning", "failed", error.diagnosis, CORRECT)]
    running = reservations.of_chain(chain.name, cores.host)
    return [processor, hugepages(cores, request, running), *pinning(cores, request, running)]


def kvm(flags: set[str], has_device: bool) -> Finding:
    effect = "The process runtime does not need it"
    if not flags & {"vmx", "svm"}:
        cure = "For guests, turn on VT-x or AMD-V in the firmware, or nested virtualisation"
        return Finding("kvm", "note", f"the CPU offers no virtualisation. {effect}", cure)
    if not has_device:
        cure = f"Run `modprobe {'kvm_intel' if 'vmx' in flags else 'kvm_amd'}`"
        return Finding("kvm", "note", f"/dev/kvm is missing. {effect}", cure)
    return Finding("kvm", "ok", "/dev/kvm is there")


def iommu(groups: int, uses_pci: bool) -> Finding:
    if groups:
        return Finding("iommu", "ok", f"on, with {groups} groups")
    return Finding(
        "iommu",
        "warning" if uses_pci else "note",
        "off. Only PCI ports need it, for vfio-pci",
        "Turn on VT-d or AMD-Vi in the firmware, and boot with `intel_iommu=on iommu=pt`",
    )


def offloads(interface: str, features: set[str]) -> Finding:
    """Ordinary offloads are undone in the edge driver. These are the ones that it cannot undo."""
    harmful = {
        "large-receive-offload": "lro",  # forgets where packets began
        "rx-gro-list": "rx-gro-list",
        "rx-fcs": "rx-fcs",
    }
    found = [short for name, short in harmful.items() if name in features]
    if found:
        cure = f"Run `ethtool -K {interface} {' '.join(f'{name} off' for name in found)}`"
        return Finding(
            "offloads", "warning", f"{interface}: {', '.join(found)} alters frames", cure
        )
    if "generic-receive-offload" in features:
        return Finding(
            "offloads",
            "note",
            f"{interface}: GRO merges packets, which Tandem must split again. Merged packets "
            "inside a tunnel are dropped as edge_unusable",
            f"Run `ethtool -K {interface} gro off`",
        )
    return Finding("offloads", "ok", f"{interface}: none that alters frames")


def _mtu(pair: list[facts.Interface]) -> Finding:
    if len(pair) == 2 and (mismatch := port_checks.mtu_mismatch(*pair)):
        return Finding.of("mtu", "warning", mismatch)
    largest = max(pair, key=lambda interface: interface.mtu)
    if largest.mtu > (limit := FRAME_MAX - 18):
        detail = f"{largest.name} has MTU {largest.mtu}; frames over {FRAME_MAX} bytes are dropped"
        return Finding("mtu", "warning", detail, f"Use an MTU of {limit} or less on that network")
    return Finding("mtu", "ok", f"{largest.mtu} on {' and '.join(each.name for each in pair)}")


def _ports(names: list[str], vlans: list[int]) -> Iterator[Finding]:
    interfaces = facts.interfaces()
    for name in names:
        if problem := port_checks.problem(name, interfaces):
            yield Finding.of("ports", "failed", problem)
        elif absence := port_checks.absence(name, interfaces):
            yield Finding.of("ports", "warning", absence)
        elif shared := port_checks.host_use(name, stacked.devices(), vlans):
            yield Finding.of("ports", "warning", shared)
    present = [interfaces[name] for name in names if name in interfaces]
    if present:
        yield _mtu(present)
        yield from (offloads(each.name, facts.offloads(each.name)) for each in present)
    else:
        cure = "Run `tandem doctor CHAIN` with a chain file that names kernel interfaces"
        yield from (Finding(check, "note", "not examined", cure) for check in ("mtu", "offloads"))


def _packages() -> Finding | None:
    groups = native.package_groups()
    if missing := system_packages.missing(*groups):
        detail = system_packages.problem(missing)
        return Finding("packages", "failed", detail, system_packages.cure(missing, *groups))
    return None


def _switch() -> Iterator[Finding]:
    tools = ("ip", "ethtool", "unshare", "setpriv", "ovs-vsctl", "ovs-ofctl", "ovsdb-tool")
    missing = [tool for tool in tools if not shutil.which(tool)]
    missing += [str(path) for path in (switch.VSWITCHD, Path("/dev/net/tun")) if not path.exists()]
    if missing:
        cure = "Run `modprobe tun`" if missing == ["/dev/net/tun"] else INSTALL
        yield Finding("switch", "failed", f"missing: {', '.join(missing)}", cure)
    else:
        yield Finding(
            "switch", "ok", ", ".join(commands.run(str(switch.VSWITCHD), "-V").splitlines())
        )


def _programs(chain: Chain) -> Iterator[Finding]:
    """One that the operator supplies is a fault only if the chain needs it, or it is named."""
    needed = {chain.front, *(step.engine for _, step in chain.inspect_steps())}
    kinds = (
        ("engine", programs.ENGINES, programs.engine),
        ("front", programs.FRONTS, programs.front),
    )
    for check, names, make in kinds:
        for name in names:
            try:
                yield Finding(check, "ok", make(name).describe())
            except TandemError as error:
                if name not in supported.SUPPLIED:
                    yield Finding(check, "failed", str(error), INSTALL)
                    continue
                spare: Status = "warning" if settings.install_prefix(name) else "note"
                status: Status = "failed" if name in needed else spare
                yield Finding.of(check, status, error.diagnosis, CORRECT)


def _runtime(file: ChainFile) -> Finding:
    """Which one `up` would use."""
    if choice.runtime_name(file.chain, None) == "process":
        if file.chain.runtime == "process":
            return Finding("runtime", "ok", "process, as the chain file says")
        has_images = (paths.images_dir() / manifest.NAME).exists()
        cure = "Give `--runtime vm` to use guests all the same" if has_images else manifest.BUILD
        return Finding("runtime", "note", "process. Guests need KVM and images", cure)
    try:
        chosen = choice.runtime(file, inspection.prepare(file), None)
    except TandemError as error:
        return Finding.of("runtime", "failed", error.diagnosis, CORRECT)
    for warning in chosen.warnings:
        return Finding.of("runtime", "warning", warning)
    if chosen.accelerator == "tcg":
        return Finding("runtime", "warning", "vm, emulated and so very slow", "Use a host with KVM")
    return Finding("runtime", "ok", "vm, on KVM")


def updates(engine: supported.EngineName) -> Finding:
    """Whether Debian has fixes that an engine or its libraries lack here."""
    updater, title = UPDATERS[engine], supported.ENGINES[engine].title
    unknown = None
    try:
        lost = updater.lost()
        try:
            changes = updater.due() or lost
        except TandemError as error:
            changes, unknown = lost, str(error).splitlines()[-1]
        lagging = engine_updates.guests_lag(engine)
    except TandemError:  # the engine's own finding has it
        return Finding("updates", "note", "not examined", "Fix the engine's problem first")
    if changes:
        more = f", and {len(changes) - 3} more" if len(changes) > 3 else ""
        detail = f"an update of {title} is due: {', '.join(map(str, changes[:3]))}{more}"
        return Finding("updates", "warning", detail, updater.UPDATE)
    if lagging:
        detail = f"the guests' images hold another build of {title} than this host"
        return Finding("updates", "warning", detail, manifest.BUILD)
    if unknown:
        detail = f"cannot tell whether Debian has a newer {title}: {unknown}"
        return Finding("updates", "note", detail, "Ask again when the mirror can be reached")
    return Finding("updates", "ok", f"Debian has no newer build of {title} or of its libraries")


def _live_chains(only: str | None) -> Iterator[Finding]:
    try:
        chains = [each for each in watching.status(None) if only in (None, each.name)]
    except TandemError as error:  # it takes root
        yield Finding.of("chain", "note", error.diagnosis, "Run `sudo tandem doctor`")
        return
    for chain in chains:
        if chain.state == "up":
            yield Finding("chain", "ok", f"{chain.name} is up")
        for cause in chain.causes:
            status: Status = "warning" if cause.traffic == "passes" else "failed"
            cure = cause.cure or f"See `tandem status {chain.name}`"
            yield Finding("chain", status, f"{chain.name}: {cause.problem}", cure)
        for warning in (each for port in chain.port_states for each in port.warnings):
            yield Finding("chain", "warning", f"{chain.name}: {warning}")


def feeds() -> Iterator[Finding]:
    """Those of rule sets and lists that are not up to date."""
    try:
        problems = feed_health.problems()
    except TandemError as error:  # it takes root
        yield Finding.of("feeds", "note", error.diagnosis)
        return
    for name, sources in problems.items():
        for source, problem in sources.items():
            if problem:
                yield Finding("feeds", "warning", f"{name}: {source}: {problem}")


def examine(chain_path: Path | None) -> list[Finding]:
    if lacking := _packages():  # the other checks run programs from them
        return [lacking]
    file = chainfile.load(chain_path) if chain_path else programs.typical()
    chain = file.chain
    ports = list(chain.ports.by_side().values()) if chain.ports else []
    uses_pci = any(map(is_pci_address, ports))
    flags = _cpu_flags()
    return [
        *_placement(file),
        kvm(flags, Path("/dev/kvm").exists()),
        iommu(len(list(Path("/sys/kernel/iommu_groups").glob("*"))), uses_pci),
        *_switch(),
        *_programs(chain),
        *_ports(ports, chain.ports.vlans if chain.ports else []),
        _runtime(file),
        *map(updates, supported.BUNDLED_ENGINES),
        *feeds(),
        *cluster_findings.examine(),
        *_live_chains(chain.name if chain_path else None),
    ]


def placement(chain_path: Path) -> Proposal:
    """The one that would get the most from this host's free cores."""
    chain = chainfile.load(chain_path).chain
    return propose(chain, reservations.cores_beside(chain.name), choice.nic_nodes(chain))
