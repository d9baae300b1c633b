"""What `tandem doctor` says of the hugepages and the CPUs that a chain would get."""

from appliance.runtime import allocation
from appliance.runtime.allocation import Allocation, Request, Shortage
from appliance.runtime.cores import Cores
from appliance.service.findings import Finding, Status

AT_BOOT = "/etc/tmpfiles.d/hugepages.conf"


def _reserve(shortages: list[Shortage]) -> str:
    """By node and size, since vm.nr_hugepages is for the default size and for all nodes."""
    totals = [(each.pool.setting, each.pool.total + each.missing) for each in shortages]
    now = " and ".join(f"`echo {total} > {setting}`" for setting, total in totals)
    lines = " and ".join(f"`w {setting} - - - - {total}`" for setting, total in totals)
    return f"As root, run {now}. To repeat that at boot, put {lines} in {AT_BOOT}"


def hugepages(cores: Cores, request: Request, running: Allocation | None = None) -> Finding:
    """`running` is what the chain has, if it is up."""
    if running and running.page_mb and not running.on_ordinary_pages():
        return Finding("hugepages", "ok", f"the chain is up, on pages of {running.page_mb} MB")
    found = allocation.allocate(cores, request)
    if found.page_mb and not found.on_ordinary_pages():
        pools = {node: cores.host.pools[node, found.page_mb] for node in sorted(found.pages)}
        counts = (
            f"{found.pages[node]} of {pool.free} free pages of {found.page_mb} MB on node {node}"
            for node, pool in pools.items()
        )
        return Finding("hugepages", "ok", f"a chain takes {', and '.join(counts)}")
    if not request.hugepages and not request.need_hugepages:
        return Finding("hugepages", "ok", "not used, as the chain file says")
    status: Status = "warning"
    if found.page_mb:
        effect = f"{', '.join(found.on_ordinary_pages())} will run on ordinary pages"
    elif request.need_hugepages:
        status, effect = "failed", "PCI ports and `link: ring` cannot work without hugepages"
    else:
        effect = "it will run on ordinary pages"
    if not request.hugepages:
        detail = f"the chain file turns them off; {effect}"
        return Finding("hugepages", status, detail, "Remove `hugepages: false`")
    if running and running.page_mb:  # what it holds would be counted as another program's
        detail = f"{', '.join(running.on_ordinary_pages())} run on ordinary pages"
        return Finding("hugepages", "warning", detail, "Ask again while the chain is down")
    if not cores.host.pools:
        cure = "Use a kernel with CONFIG_HUGETLBFS"
        return Finding("hugepages", status, f"this kernel has none; {effect}", cure)
    if not (shortages := allocation.shortages(cores, request)):
        detail = f"some of its CPUs are on NUMA nodes that cannot have hugepages; {effect}"
        return Finding("hugepages", status, detail, "List CPUs of a node with memory in `cpus`")
    counts = (
        f"{each.needed} pages of {allocation.ADVISED_PAGE_MB} MB on node {each.node}, where "
        f"{each.pool.free} are free"
        for each in shortages
    )
    detail = f"a chain needs {', and '.join(counts)}; {effect}"
    return Finding("hugepages", status, detail, _reserve(shortages))


def pinning(cores: Cores, request: Request, running: Allocation | None = None) -> list[Finding]:
    """None for a chain that is not meant to be pinned."""
    found = running or allocation.allocate(cores, request)
    cpus = request.cpus or found.cpus
    if warnings := list(allocation.warnings(cores, request, found)):
        return [Finding.of("pinning", "warning", each) for each in warnings]
    if cpus:
        listed = ", ".join(f"{name} on CPU {cpu}" for name, cpu in cpus.items())
        return [Finding("pinning", "ok", listed)]
    if request.to_pin:
        detail = f"fewer than {len(request.to_pin)} physical cores are free, so no poller is pinned"
        return [Finding("pinning", "note", detail, "List cores in `cpus` to pin them all the same")]
    return []
