"""`make demo`: a client and a web server on either side of a real chain.

Everything runs in network namespaces made for the purpose, and is removed at the end.
"""

import hashlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance import host, lab
from appliance.errors import TandemError

CHAIN = Path(__file__).with_name("demo.yaml").absolute()
DOWNLOAD_MB = 20
SITE = f"http://{lab.SERVER[4]}"
CURL_TIMED_OUT = 28


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def tandem(network: lab.Lab, *arguments: object) -> None:
    print("$ tandem", *arguments, flush=True)
    if subprocess.run(network.tandem(*arguments)).returncode != 0:
        raise TandemError("the demo cannot go on")


def fetch(network: lab.Lab, path: str, seconds: int) -> subprocess.CompletedProcess[bytes]:
    print(f"$ curl {SITE}{path}", flush=True)
    curl = ("curl", "-q", "-sSf", "--noproxy", "*", "--max-time", seconds, SITE + path)
    return subprocess.run(network.within(network.client, *curl), stdout=subprocess.PIPE)


@contextmanager
def web_server(network: lab.Lab, root: Path) -> Iterator[None]:
    # http.server looks its own name up as it starts, which takes long where there is no DNS.
    serve = (
        "import http.server as h, socketserver as s;"
        f"s.TCPServer(('{lab.SERVER[4]}', 80), h.SimpleHTTPRequestHandler).serve_forever()"
    )
    command = network.within(network.server, sys.executable, "-c", serve)
    with subprocess.Popen(command, cwd=root, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not host.run(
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


def main() -> None:
    host.require_root("The demo")
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch, lab.network() as network:
        os.environ["TANDEM_STATE_DIR"] = scratch
        content = os.urandom(DOWNLOAD_MB * 10**6)
        Path(scratch, "download").write_bytes(content)
        Path(scratch, "tandem-test-block").write_text("This must not reach the client.\n")
        say("Starting a firewall and an IPS between a client and a web server")
        tandem(network, "up", os.path.relpath(CHAIN))
        try:
            with web_server(network, Path(scratch)):
                show(network, content)
        finally:
            say("Cleaning up")
            tandem(network, "down", "demo")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except TandemError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
