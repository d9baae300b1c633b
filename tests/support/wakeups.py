"""Counts how the pollers of a live chain are woken."""

import re
from contextlib import suppress
from pathlib import Path

from wires import until


def poller_of(switch_pid):
    """The folder in /proc of the switch's poller."""

    def find():
        for thread in Path(f"/proc/{switch_pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                if (thread / "comm").read_text().startswith("pmd-"):
                    return thread
        return None

    return until(find)


def sleeps(thread):
    return int(re.search(r"^voluntary\S+\s+(\d+)", (thread / "status").read_text(), re.M)[1])


def kicks(switch_pid):
    """How often each virtqueue that the switch waits for has kicked it. Nothing reads those
    eventfds, so each holds its count."""
    folder, found = Path(f"/proc/{switch_pid}/fdinfo"), {}
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # it has been closed
            for number in re.findall(r"^tfd: +(\d+) events: 80000019", path.read_text(), re.M):
                if count := re.search(r"eventfd-count: +(\w+)", (folder / number).read_text()):
                    found[number] = int(count[1], 16)
    return found


def interrupts(chain):
    """Of the front end, and then of each worker."""
    status = chain.status()
    workers = (each["engine"] for step in status["steps"] for each in step.get("workers", []))
    return [each["sleep"]["interrupts"] for each in (status, *workers)]


def all_grow(counts):
    """Wait until each of the numbers that `counts` gives has grown."""
    before = counts()
    assert before
    until(lambda: all(now > then for now, then in zip(counts(), before, strict=True)))
