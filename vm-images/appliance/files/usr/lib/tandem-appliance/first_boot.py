#!/usr/bin/python3 -I
"""The questions that the console asks while nobody can log in. Nothing changes before the last."""

import fcntl
import getpass
import ipaddress
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

CHAINS = Path("/etc/tandem/chains")
NETWORK = Path("/etc/systemd/network/05-management.network")
PASSWORD_MIN = 8
PRIVATE_RANGES = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7"

T = TypeVar("T")


@dataclass(frozen=True)
class Answers:
    host_name: str
    password: str
    ssh_key: str | None
    network: list[str]
    """Lines for systemd-networkd, or none for DHCP."""
    home_net: list[str]
    """Of the first chain, if there is to be one."""


def ask(question: str, default: str, parse: Callable[[str], T], cure: str) -> T:
    while True:
        try:
            return parse(input(f"{question} [{default}]: ").strip() or default)
        except ValueError:
            print(cure)


def host_name(text: str) -> str:
    if not re.fullmatch(r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)", text):
        raise ValueError
    return text


def ssh_key(text: str) -> str | None:
    if text == "none":
        return None
    check = subprocess.run(["ssh-keygen", "-lf", "-"], input=text.encode(), capture_output=True)
    if check.returncode != 0:
        raise ValueError
    return text


def address(text: str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface | None:
    if text.lower() == "dhcp":
        return None
    if "/" not in text:
        raise ValueError
    return ipaddress.ip_interface(text)


def neighbour(text: str) -> str | None:
    return None if text == "none" else str(ipaddress.ip_address(text))


def networks(text: str) -> list[str]:
    if text == "none":
        return []
    return [str(ipaddress.ip_network(each)) for each in re.split(r"[\s,]+", text)]


def ask_password() -> str:
    while True:
        password = getpass.getpass("Password for admin: ")
        if len(password) < PASSWORD_MIN or not password.isprintable():
            print(f"Use at least {PASSWORD_MIN} printable characters.")
        elif getpass.getpass("The same again: ") != password:
            print("The two differ. Try again.")
        else:
            return password


def ask_network() -> list[str]:
    own = ask("Management address", "dhcp", address, "Write it like 192.0.2.10/24, or write dhcp.")
    if not own:
        return []
    lines = [f"Address={own.with_prefixlen}"]
    for question, key in (("Gateway", "Gateway"), ("DNS server", "DNS")):
        if answer := ask(question, "none", neighbour, "Write one IP address, or none."):
            lines.append(f"{key}={answer}")
    return lines


def ask_home_net() -> list[str]:
    if any(CHAINS.glob("*.yaml")):
        return []
    print("An IPS with the starter rules will join inside and outside, unless you answer none.")
    cure = "Write them like 10.0.0.0/8 2001:db8::/32, with no host bits."
    return ask("Inside networks", PRIVATE_RANGES, networks, cure)


def interview() -> Answers:
    input("Nobody can log in yet. Press Enter to set this appliance up. ")
    print("Enter alone takes the answer in brackets. Ctrl-C starts again.")
    return Answers(
        ask("Host name", os.uname().nodename, host_name, "Use up to 63 letters, digits and -."),
        ask_password(),
        ask("SSH public key", "none", ssh_key, "Paste the one line of a .pub file, or write none."),
        ask_network(),
        ask_home_net(),
    )


def run(*command: str, stdin: str = "") -> None:
    subprocess.run(command, input=stdin, text=True, check=True)


def apply(answers: Answers) -> None:
    Path("/etc/hostname").write_text(f"{answers.host_name}\n")
    run("hostname", answers.host_name)
    if answers.network:
        NETWORK.write_text("\n".join(["[Match]", "Name=eth0", "[Network]", *answers.network, ""]))
    else:
        NETWORK.unlink(missing_ok=True)
    run("networkctl", "reload")
    if answers.home_net:
        (CHAINS / "edge.yaml").write_text(
            f"name: edge\nhome_net: {json.dumps(answers.home_net)}\n"
            "ports: {inside: inside, outside: outside}\n"
            "steps:\n  - inspect:\n      mode: ips\n      rules: [starter]\n"
        )
        run("systemctl", "--no-block", "try-restart", "tandem.service")
    # The log-ins come last, so that a set-up that fails is offered again.
    run("chpasswd", stdin=f"admin:{answers.password}\n")
    if answers.ssh_key:
        store = "umask 077; mkdir -p ~/.ssh; cat >>~/.ssh/authorized_keys"
        run("runuser", "-u", "admin", "--", "sh", "-ec", store, stdin=f"{answers.ssh_key}\n")
    os.sync()


def main() -> None:
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    os.umask(0o022)
    answers = interview()
    with Path("/run/tandem-first-boot.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if subprocess.run([Path(__file__).with_name("has-login")]).returncode == 0:
            sys.exit("This appliance has been set up meanwhile. Nothing was changed.")
        try:
            apply(answers)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: the set-up failed, and starts again: {error}")
    print("Done. Log in as admin.")
    # From a unit of its own, since this console's restart could end it before the others' turn.
    consoles = ("getty@*.service", "serial-getty@*.service")
    run("systemd-run", "--quiet", "--collect", "systemctl", "try-restart", *consoles)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, EOFError):
        main()
