"""Lists of addresses as Suricata's IP reputation.

Suricata reads its categories, and the names of its reputation files, only as it starts. So every
worker starts with all the free categories under fixed names, and rules are given those names.
Addresses are written as networks: a bare one would go into the table of hosts, which has a limit
and outlasts a reload.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from appliance.functions.engines.suricata.datasets import FOLDER
from appliance.functions.invocation import PathMap

CATEGORIES_OPTION = "reputation-categories-file"
CATEGORIES, ADDRESSES = f"{FOLDER}/categories", f"{FOLDER}/reputation"
SCORE = 127
ENTRY_BYTES = 240

_NUMBERS = range(1, 60)


class NoCategoryError(Exception):
    pass


@dataclass(frozen=True)
class _Category:
    number: int
    entries: Callable[[], Iterable[str]]
    score: Callable[[str], int] | None


def _name(number: int) -> str:
    return f"tandem{number}"


def _network(entry: str) -> str:
    return entry if "/" in entry else f"{entry}/{128 if ':' in entry else 32}"


class Reputation:
    def __init__(self, own_categories: Path | None) -> None:
        """`own_categories` is the file that the step's options name."""
        self._own = own_categories.read_bytes() if own_categories else b""
        taken = set(map(int, re.findall(rb"^([0-9]{1,2}),", self._own, re.M)))
        names = re.findall(rb"^[0-9]{1,2},([^,\r\n]+)", self._own, re.M)
        self.own_names = {each.decode(errors="replace") for each in names}
        self._free = [number for number in _NUMBERS if number not in taken]
        self._used: dict[str, _Category] = {}

    def category(
        self,
        key: str,
        entries: Callable[[], Iterable[str]],
        score: Callable[[str], int] | None = None,
    ) -> str:
        """The name that a rule must use for these addresses. Raises NoCategoryError."""
        if key not in self._used:
            if len(self._used) == len(self._free):
                raise NoCategoryError(
                    f"Suricata has only {len(_NUMBERS)} categories of reputation, and all are "
                    "taken. Join some lists of addresses into one"
                )
            self._used[key] = _Category(self._free[len(self._used)], entries, score)
        return _name(self._used[key].number)

    def write(self, folder: Path) -> None:
        ours = "".join(f"{number},{_name(number)},Tandem\n" for number in self._free)
        (folder / CATEGORIES).write_bytes(self._own + b"\n" + ours.encode())
        with (folder / ADDRESSES).open("w") as file:
            for category in self._used.values():
                number, score = category.number, category.score
                file.writelines(
                    f"{_network(entry)},{number},{score(entry) if score else SCORE}\n"
                    for entry in category.entries()
                )


def is_in(folder: Path) -> bool:
    """The folders of an earlier Tandem's workers have none."""
    return (folder / CATEGORIES).exists()


def settings(folder: Path, path_map: PathMap) -> dict[str, str]:
    """For the command line, where `folder` is the link that follows each reload."""
    if not is_in(folder):
        return {}
    return {
        CATEGORIES_OPTION: path_map(folder / CATEGORIES),
        "reputation-files.tandem": path_map(folder / ADDRESSES),
    }
