"""Keeps the host's stack off interfaces with nftables. Each chain has tables of its own.

Rules by name drop IP and ARP. They hold from the instant at which an interface is made, before
anything can be attached to it. Hooks on a device drop every frame, and stand in for guard_tc.
"""

import re
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.core import files
from appliance.host import stacked

NFT = "/usr/sbin/nft"
EDGE_MARK = 0x74640000
"""As in dataplane/edge/mark.h."""

ANSWER_SECONDS = 5

_PRIORITY = -500
"""Before reassembly and connection tracking."""


def table_name(chain: str) -> str:
    return f"tandem-{chain}"


def can_name(interface: str) -> bool:
    """To nft, quotes, backslashes and stars are not plain text."""
    return interface.isascii() and not re.search(r'["\\*]', interface)


def _nft(script: str) -> str:
    """Returns why it failed, or nothing. A script is one transaction."""
    try:
        result = subprocess.run([NFT, "-f", "-"], input=script, capture_output=True, text=True)
    except OSError as error:
        return f"{NFT}: {error.strerror}"
    cause = result.stderr.partition("\n")[0].rpartition("Error: ")[2]
    return "" if result.returncode == 0 else cause or "nft failed"


def _chain(name: str, hook: str, *rules: str) -> str:
    statements = [f"type filter hook {hook} priority {_PRIORITY}", *rules]
    return f"chain {name} {{ {'; '.join(statements)}; }}"


def _table(family: str, name: str, parts: list[str]) -> str:
    return f"table {family} {name} {{ {'; '.join(parts)}; }}\n"


def by_name(interfaces: list[str]) -> dict[str, list[str]]:
    """The chains of each family's table.

    Bridges are left out. With br_netfilter, the frames that they forward pass these hooks too.
    """
    names = ", ".join(f'"{each}"' for each in sorted(set(interfaces)))
    hooks = {"inet": ("prerouting", "postrouting"), "arp": ("input", "output")}
    return {
        family: [
            _chain(
                "arriving", arriving, 'meta iifkind "bridge" accept', f"iifname {{ {names} }} drop"
            ),
            _chain(
                "leaving", leaving, 'meta oifkind "bridge" accept', f"oifname {{ {names} }} drop"
            ),
        ]
        for family, (arriving, leaving) in hooks.items()
        if names
    }


@contextmanager
def meanwhile(chain: str, interfaces: list[str]) -> Iterator[None]:
    """Rules by name for as long as the block lasts, if the host has nftables.

    They need no record: the kernel deletes them when their `nft` ends, and that ends with us.
    """
    name = f"{table_name(chain)}.restarting"
    tables = by_name(list(filter(can_name, interfaces)))
    if not tables or not Path(NFT).exists():
        yield
        return
    script = "".join(_table(family, name, ["flags owner", *e]) for family, e in tables.items())
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [NFT, "--interactive"], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe
    ) as nft:
        requests, *answers = filter(None, (nft.stdin, nft.stdout, nft.stderr))
        with suppress(BrokenPipeError):
            requests.write(f"{script}list tables\n".encode())
        select.select(answers, [], [], ANSWER_SECONDS)
        try:
            yield
        finally:
            nft.kill()


def _left_to_host(devices: list[stacked.Device]) -> tuple[list[str], list[str]]:
    """Rules for the frames that arrive for these devices, and for those that they send."""
    vlans = [each.vlan for each in devices if each.vlan is not None]
    tagged = [f"ether type {{ 8021q, 8021ad }} @ll,116,12 {vlan} accept" for vlan in vlans]
    macs = ", ".join(f"0x{each.mac.replace(':', '')}" for each in devices if each.mac)
    if not macs:
        return tagged, tagged
    to_macs, to_groups = f"@ll,0,48 {{ {macs} }} accept", "@ll,0,8 & 1 == 1 accept"
    return [*tagged, to_macs, to_groups], [*tagged, f"@ll,48,48 {{ {macs} }} accept"]


def on_devices(interfaces: dict[str, list[stacked.Device]]) -> dict[str, list[str]]:
    """The same for these interfaces, each with the devices whose frames are left to the host."""
    chains = []
    for number, (interface, devices) in enumerate(sorted(interfaces.items())):
        arriving, leaving = _left_to_host(devices)
        switchs = f"meta mark {EDGE_MARK:#x} accept"
        device = f'device "{interface}"'
        chains.append(_chain(f"arriving{number}", f"ingress {device}", *arriving, "drop"))
        chains.append(_chain(f"leaving{number}", f"egress {device}", switchs, *leaving, "drop"))
    return {"netdev": chains} if chains else {}


@dataclass(frozen=True)
class Tables:
    """Some of a chain's tables, which are replaced together."""

    chain: str
    families: tuple[str, ...]
    note: Path
    """Holds what was last loaded, and is there for as long as anything may be."""

    def _deletion(self) -> str:
        """Deleting a table that is not there would be an error."""
        tables = (f"table {family} {table_name(self.chain)}" for family in self.families)
        return "".join(f"add {table}\ndelete {table}\n" for table in tables)

    def _are_there(self) -> bool:
        commands = ([NFT, "list", "table", each, table_name(self.chain)] for each in self.families)
        return all(b"drop" in subprocess.run(each, capture_output=True).stdout for each in commands)

    def load(self, chains: dict[str, list[str]], *, verify: bool, force: bool = False) -> str:
        """Without chains, they are deleted. Returns why it failed, or nothing."""
        if not chains and not self.note.exists():
            return ""
        script = self._deletion() + "".join(
            _table(family, table_name(self.chain), its_chains)
            for family, its_chains in chains.items()
        )
        is_loaded = self.note.exists() and self.note.read_text() == script
        if is_loaded and not force and (not verify or self._are_there()):
            return ""
        files.write(self.note, "", durable=False)
        if failure := _nft(script):
            return failure
        files.write(self.note, script, durable=False) if chains else self.note.unlink()
        return ""
