"""The sysfs and /proc of servers that the tests do not have."""

from dataclasses import dataclass, field

from appliance.host import topology

POOL = "devices/system/node/node{}/hugepages/hugepages-{}kB"


def _list(numbers):
    return ",".join(map(str, sorted(numbers))) + "\n"


@dataclass
class Server:
    nodes: dict
    """Each node's physical cores, each as the tuple of its CPUs."""
    without_memory: tuple = ()
    pages: dict = field(default_factory=dict)
    """The total and the free ones, by node and size in MB."""
    promised: int = 0
    nics: dict = field(default_factory=dict)
    """The node of each PCI address or interface."""
    isolated: tuple = ()
    cpuset: tuple = ()
    cpuset_nodes: tuple = ()
    pinned_threads: tuple = ()
    """Of a program that is not Tandem."""

    def _cpu_files(self):
        cores = [core for each in self.nodes.values() for core in each]
        yield "cpu/online", _list(cpu for core in cores for cpu in core)
        yield "cpu/isolated", _list(self.isolated)
        for core in cores:
            for cpu in core:
                yield f"cpu/cpu{cpu}/topology/thread_siblings_list", _list(core)
        yield "node/online", _list(self.nodes)
        yield "node/has_memory", _list(self.nodes.keys() - set(self.without_memory))
        for node, own in self.nodes.items():
            yield f"node/node{node}/cpulist", _list(cpu for core in own for cpu in core)
            distances = (10 + 6 * abs(other - node) for other in sorted(self.nodes))
            yield f"node/node{node}/distance", " ".join(map(str, distances))

    def _files(self):
        yield from ((f"sys/devices/system/{name}", text) for name, text in self._cpu_files())
        for page_mb in (2, 1024):
            pool = f"sys/kernel/mm/hugepages/hugepages-{page_mb << 10}kB"
            yield f"{pool}/resv_hugepages", self.promised if page_mb == 2 else 0
            for node in self.nodes.keys() - set(self.without_memory):
                total, free = self.pages.get((node, page_mb), (0, 0))
                yield f"sys/{POOL.format(node, page_mb << 10)}/nr_hugepages", total
                yield f"sys/{POOL.format(node, page_mb << 10)}/free_hugepages", free
        for nic, node in self.nics.items():
            device = f"bus/pci/devices/{nic}" if ":" in nic else f"class/net/{nic}/device"
            yield f"sys/{device}/numa_node", node
        yield "proc/self/status", f"Mems_allowed_list:\t{_list(self.cpuset_nodes or self.nodes)}"
        for cpu in self.pinned_threads:
            yield f"proc/900/task/{900 + cpu}/status", f"Cpus_allowed_list:\t{cpu}\n"
        for cpu in self.isolated:  # the kernel has threads on each
            yield f"proc/{10 + cpu}/task/{10 + cpu}/status", f"Cpus_allowed_list:\t{cpu}\n"

    def install(self, root, monkeypatch):
        for name, text in self._files():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(str(text))
        if self.pinned_threads:
            (root / "proc/900/exe").symlink_to("/usr/bin/qemu-system-x86_64")
        online = {cpu for cores in self.nodes.values() for core in cores for cpu in core}
        permitted = set(self.cpuset or online)
        monkeypatch.setattr(topology, "SYSFS", root / "sys")
        monkeypatch.setattr(topology, "PROC", root / "proc")
        monkeypatch.setattr(
            topology, "affinities", lambda: (permitted - set(self.isolated), permitted)
        )


def far_siblings(cores=8):
    """Two sockets. Every core's first thread is numbered before any second one, as on most."""
    return {
        node: [(n, n + 2 * cores) for n in range(node * cores, (node + 1) * cores)]
        for node in (0, 1)
    }


def near_siblings(cores=8):
    """Two sockets, with siblings side by side, as in a VM."""
    return {
        node: [(2 * n, 2 * n + 1) for n in range(node * cores, (node + 1) * cores)]
        for node in (0, 1)
    }


def alternating(cores=8):
    """Two sockets, of which one has the even CPUs and the other the odd ones."""
    return {node: [(n, n + 2 * cores) for n in range(node, 2 * cores, 2)] for node in (0, 1)}
