"""`make demo`: a client and a web server on either side of a real chain.

Everything runs in network namespaces made for the purpose, and is removed when its time is up.
"""

import argparse
import hashlib
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.bench import lab
from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.host import commands, privileges, processes
from appliance.host.processes import Process

CHAIN = Path(__file__).with_name("demo.yaml").absolute()
DOWNLOAD_MB = 20
SITE = f"http://{lab.SERVER[4]}"
CURL_TIMED_OUT = 28
REQUESTS = {
    "/page": 80,
    "/video": 10,
    "/tandem-test-alert": 3,
    "/tandem-test-block": 2,
    "/search?q=${jndi:ldap://example.invalid/a}": 2,
    "/vendor/phpunit/phpunit/src/Util/PHP/eval-stdin.php": 2,
    ":23/": 1,
}
"""With their weights."""


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def tandem(network: lab.Lab, *arguments: object) -> None:
    print("$ tandem", *arguments, flush=True)
    if subprocess.run(network.tandem(*arguments)).returncode != 0:
        raise TandemError("the demo cannot go on")


def curl(network: lab.Lab, path: str, seconds: int) -> list[str]:
    options = ("-q", "-gsSf", "--noproxy", "*", "--max-time", seconds)
    return network.within(network.client, "curl", *options, SITE + path)


def fetch(network: lab.Lab, path: str, seconds: int) -> subprocess.CompletedProcess[bytes]:
    print(f"$ curl {SITE}{path}", flush=True)
    return subprocess.run(curl(network, path, seconds), stdout=subprocess.PIPE)


@contextmanager
def web_server(network: lab.Lab, root: Path) -> Iterator[None]:
    # http.server looks its own name up as it starts, which takes long where there is no DNS.
    serve = (
        "import http.server as h, socketserver as s;"
        f"s.ThreadingTCPServer(('{lab.SERVER[4]}', 80), h.SimpleHTTPRequestHandler).serve_forever()"
    )
    command = network.within(network.server, sys.executable, "-c", serve)
    with subprocess.Popen(
        command, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None and not commands.run(
                *network.within(network.server, "ss", "-Hlt")
            ):
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def show(network: lab.Lab, content: bytes) -> None:
    say(f"A normal download of {DOWNLOAD_MB} MB goes through")
    download = fetch(network, "/download", 120)
    if download.stdout != content:
        raise TandemError("the download did not arrive whole")
    print(f"Arrived identical: SHA-256 {hashlib.sha256(download.stdout).hexdigest()}")

    say("A request that a rule marks is blocked")
    marked = fetch(network, "/tandem-test-block", 3)
    if marked.returncode != CURL_TIMED_OUT or marked.stdout:
        raise TandemError("the marked request was not blocked")
    print("Blocked: the server has that page, but never saw the request.")

    say("The alert")
    tandem(network, "alerts", "demo")
    say("The flows, and the counters")
    tandem(network, "flows", "demo")
    tandem(network, "status", "demo")


def traffic(network: lab.Lab, seconds: float) -> None:
    """A few requests a second: mostly plain, and now and then one that a rule marks."""
    chance, deadline = random.Random(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        [path] = chance.choices(list(REQUESTS), list(REQUESTS.values()))
        subprocess.run(curl(network, path, 1), capture_output=True)
        time.sleep(0.25)


@contextmanager
def web_ui(network: lab.Lab) -> Iterator[str]:
    """Yields a one-time link. It listens on the host's loopback, and sees only the demo's ports."""
    try:
        listener = socket.create_server(("127.0.0.1", 8080))
    except OSError:  # that port is taken
        listener = socket.create_server(("127.0.0.1", 0))
    command = network.tandem("serve", "--listen", f"fd:{listener.fileno()}")
    with (
        listener,
        subprocess.Popen(
            command,
            pass_fds=[listener.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as server,
    ):
        try:
            said = ""
            for line in server.stdout or ():
                if "/login#" in (said := line):
                    break
            else:
                raise TandemError(f"the web UI did not start: {said}")
            threading.Thread(target=list, args=[server.stdout], daemon=True).start()
            yield said.split()[-1]
        finally:
            server.terminate()


def run(minutes: float, detach: Callable[[], None]) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="tandem-", dir="/tmp") as scratch,
        lab.network() as network,
    ):
        os.environ |= {"TANDEM_STATE_DIR": f"{scratch}/state", "TANDEM_RUN_DIR": f"{scratch}/run"}
        (site := Path(scratch, "site")).mkdir()
        content = os.urandom(DOWNLOAD_MB * 10**6)
        (site / "download").write_bytes(content)
        (site / "page").write_bytes(content[:50_000])
        (site / "video").write_bytes(content[:2_000_000])
        (site / "tandem-test-block").write_text("This must not reach the client.\n")
        say("Starting a firewall and an IPS between a client and a web server")
        try:
            tandem(network, "up", os.path.relpath(CHAIN))
            with web_server(network, site):
                show(network, content)
                with web_ui(network) as link:
                    say(f"The web UI is at {link.partition('/login')[0]}")
                    print(f"Demo traffic flows for {minutes:g} minutes. Then all is removed.")
                    print(f"`sudo make demo-stop` ends it sooner. Log in, once, at\n\n    {link}\n")
                    detach()
                    traffic(network, minutes * 60)
        finally:
            subprocess.run(network.tandem("down"), capture_output=True)


def stop() -> None:
    with suppress(FileNotFoundError):
        processes.stop([Process.model_validate_json(marker().read_bytes())], 120)
        marker().unlink(missing_ok=True)


def marker() -> Path:
    return Path(f"{paths.run_dir()}-demo")


def in_background(minutes: float) -> int:
    """Returns once the web UI is up, or the demo has failed."""
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        try:
            return 0 if os.read(reading, 1) else 1
        except KeyboardInterrupt:
            processes.stop([Process.of("demo", child)], 120)
            raise

    def detach() -> None:
        sys.stdout.flush()
        for number in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
        os.write(writing, b".")

    os.setsid()
    (own := marker()).write_text(Process.of("demo", os.getpid()).model_dump_json())
    try:
        run(minutes, detach)
    finally:
        own.unlink(missing_ok=True)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--stop", action="store_true")
    options = parser.parse_args()
    privileges.require_root("The demo")
    stop()
    return 0 if options.stop else in_background(options.minutes)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except TandemError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
