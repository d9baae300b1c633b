"""Reads the commands in a page of the manual, and types them into terminals of a private host.

A `console` block holds commands, each after `$ `, with what it prints. A line of `...` stands for
lines that are left out, and ` ...` at a line's end for the rest of that line. Any other block is a
file, if the sentence before it ends in "as `NAME`:".
"""

import os
import pty
import re
import select
import subprocess
import termios
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from wires import until


@dataclass(frozen=True)
class File:
    name: str
    text: str


@dataclass(frozen=True)
class Command:
    line: str
    shown: str
    introduction: str
    """The paragraph before its block, as one line."""


def steps(page):
    """Its files and commands, in order."""
    blocks = re.findall(r"((?:^.+\n)+)\n```(\w*)\n((?:.*\n)*?)```$", page, re.MULTILINE)
    assert len(blocks) * 2 == page.count("```"), "a block does not follow a paragraph"
    for paragraph, language, text in blocks:
        introduction = " ".join(paragraph.split())
        if language == "console":
            for each in re.split(r"^\w*\$ ", text, flags=re.MULTILINE)[1:]:
                line, shown = re.split(r"(?<!\\)\n", each, maxsplit=1)
                yield Command(line, shown, introduction)
        elif named := re.search(r"as `(\S+)`:$", introduction):
            yield File(named[1], text)


def fits(shown, printed, varying):
    """Whether the page shows what was printed, apart from what the patterns in `varying` match."""

    def lines(text):
        for pattern in varying:
            text = re.sub(pattern, "#", text)
        return [line.rstrip() for line in text.rstrip().splitlines()]

    def as_pattern(line):
        if line.strip() == "...":
            return r"(?:.*\n)*"
        start = line.removesuffix(" ...")
        return re.escape(start) + (r"\n" if start == line else r".*\n")

    pattern = "".join(map(as_pattern, lines(shown)))
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in lines(printed))))


class Terminal:
    """With one command in it. On a pipe, curl and Tandem would print their progress otherwise."""

    def __init__(self, command, environment):
        self._keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 250))
        self._received = b""
        self.process = subprocess.Popen(
            command, env=environment, stdin=device, stdout=device, stderr=device
        )
        os.close(device)

    def screen(self):
        """What a reader sees now: no colours, and no progress bar that has been erased."""
        with suppress(OSError):  # the command has ended
            while select.select([self._keyboard], [], [], 0)[0]:
                self._received += os.read(self._keyboard, 65536)
        lines = [""]
        text = self._received.decode(errors="replace")
        for piece in re.split(r"(\x1b\[[\d;?]*[A-Za-z]|\r|\n)", text):
            if piece == "\n":
                lines.append("")
            elif piece == "\x1b[1A":  # up
                lines.pop()
            elif piece == "\x1b[2K":  # erase the line
                lines[-1] = ""
            elif not piece.startswith(("\x1b", "\r")):
                lines[-1] += piece
        return "\n".join(lines)

    def wait(self, seconds=300):
        """Returns the screen once the command has ended."""

        def has_ended():
            self.screen()  # or a long output would fill the terminal's buffer
            return self.process.poll() is not None

        until(has_ended, seconds)
        return self.screen()

    def interrupt(self):
        os.write(self._keyboard, b"\x03")
        return self.wait()

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._keyboard)


class Host:
    def __init__(self, holder, folder, environment, stack):
        self.holder, self.folder, self.environment, self._stack = holder, folder, environment, stack

    def type(self, line):
        """Starts the command in a new terminal."""
        spaces = f"/proc/{self.holder}/ns"
        enter = [f"--mount={spaces}/mnt", f"--net={spaces}/net", f"--pid={spaces}/pid_for_children"]
        enter.append(f"--root=/proc/{self.holder}/root")  # the tests may run in a chroot
        # Tests that run in the background ignore Ctrl-C, and a terminal does not.
        shell = ["env", "--default-signal", "--chdir", self.folder]
        shell += ["setsid", "--ctty", "bash", "-c", line]
        terminal = Terminal(["nsenter", *enter, *shell], self.environment)
        self._stack.callback(terminal.close)
        return terminal


_BOOT = """
mount -t tmpfs -o mode=755 tmpfs /run
mount -t sysfs sysfs /sys
ip link set lo up
echo ready
read -r _ || true
"""


@contextmanager
def private_host(folder, environment):
    """It has its own /run, processes and network, with no way out. All of them end with it."""
    unshare = ["unshare", "--mount", "--net", "--pid", "--kill-child", "--mount-proc"]
    command = [*unshare, "tini", "--", "sh", "-ec", _BOOT]
    with (
        ExitStack() as stack,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder,
    ):
        assert holder.stdout.readline() == b"ready\n"
        yield Host(holder.pid, folder, {"TERM": "xterm", "LANG": "C.UTF-8"} | environment, stack)
