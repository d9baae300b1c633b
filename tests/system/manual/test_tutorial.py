"""Follows docs/tutorial.md as it is written, and compares what it shows with what is printed."""

import os
import sys
import time

import pytest

import manual
from harness import REPOSITORY

INSTALL = "sudo make install"
"""tests/system/fresh runs it."""
VARYING = [
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?( [A-Z]{3})?",
    r"(?<=after )\d+(?= milliseconds)|(?<=time )\d+(?=ms)",
    r"(?<=\[)\d+(?=\])",  # a flow's ID
    r"(?<=192\.0\.2\.10:)\d+",  # the client's port
    r"(?<=login#)\S+",
    r"(?<=Suricata )8[\d.]+",
    r"\d+(?= (received|delivered|dropped)(,|\n)| flow_blocked| ids_rule)",  # TCP may repeat packets
]
ONLY_READ = ("sudo tandem alerts", "sudo tandem events", "sudo tandem status")
"""A record takes a moment to be written, so these may be repeated."""


@pytest.fixture
def host(tmp_path, own_state):
    """Its `tandem` is this checkout's. The tests are root already, and sudo may be missing."""
    (programs := tmp_path / "bin").mkdir()
    for name, program in {"sudo": "", "tandem": f"{sys.executable} -P -m appliance"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {program} "$@"\n')
        (programs / name).chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if name.startswith("TANDEM_")}
    environment |= {"PATH": f"{programs}:/usr/sbin:/usr/bin", "TANDEM_RUN_DIR": "/run/tandem"}
    (tmp_path / "home").mkdir(mode=0o700)  # as on Debian 12
    (folder := tmp_path / "home/empty").mkdir()
    with manual.private_host(folder, environment) as made:
        yield made


def check(command, read, seconds):
    """`read` returns what has been printed. It is asked again for so many seconds."""
    deadline = time.monotonic() + seconds
    while not manual.fits(command.shown, printed := read(), VARYING):
        assert time.monotonic() < deadline, (
            f"$ {command.line}\nThe page shows:\n{command.shown}\nIt has printed:\n{printed}"
        )
        time.sleep(0.5)


def test_each_command_prints_what_the_tutorial_shows(host):
    first, *steps = manual.steps((REPOSITORY / "docs/tutorial.md").read_text())
    assert first.line == INSTALL
    left_running, last_screens = [], []
    for step in steps:
        if isinstance(step, manual.File):
            (host.folder / step.name).write_text(step.text)
        elif "leave it running" in step.introduction:
            left_running.append(host.type(step.line))
            check(step, left_running[-1].screen, 60)
        else:
            while "Press Ctrl-C" in step.introduction and left_running:
                last_screens.append(left_running.pop(0).interrupt())
            patience = 60 if step.line.startswith(ONLY_READ) else 0
            check(step, lambda line=step.line: host.type(line).wait(), patience)

    web_server, _web_ui = last_screens
    assert '"GET / HTTP/1.1" 200' in web_server
    assert "tandem-test-block" not in web_server
    left = host.type("ip netns; ls /sys/class/net; tandem status").wait()
    assert "No chain is up" in left
    assert not [name for name in ("client", "server", "lab-") if name in left]
