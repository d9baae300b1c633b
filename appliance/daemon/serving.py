"""`tandem serve`: the controller, with unprivileged children for the UI, storing and forwarding."""

import ipaddress
import json
import logging
import os
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from appliance.cluster import identity
from appliance.core import database, files, log, paths
from appliance.core.errors import BadInputError, TandemError
from appliance.daemon import controller, sampler
from appliance.daemon.rpc import server
from appliance.forwarding import to_file
from appliance.host import commands, facts, privileges, web_user
from appliance.runtime import instance as instances
from appliance.runtime.supervisor import Backoff
from appliance.service import chain_store
from appliance.sets import versions

STOP_SECONDS = 10

_log = logging.getLogger(__name__)


def _listen(text: str) -> socket.socket:
    name, _, port = text.rpartition(":")
    if not name or not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise BadInputError(f"--listen {text}: write it like 127.0.0.1:8080 or [::]:8443")
    if name == "fd":
        with suppress(OSError):
            return socket.socket(fileno=int(port))
        raise BadInputError(f"--listen {text}: that descriptor is no socket")
    try:
        found = socket.getaddrinfo(name.strip("[]"), int(port), type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0])
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except (socket.gaierror, UnicodeError):
        raise BadInputError(f"--listen {text}: there is no such host. Give an address") from None
    except OSError as error:
        raise TandemError(f"--listen {text}: {os.strerror(error.errno or 0)}") from None


def _publish(path: Path, content: bytes) -> None:
    """One that is already right is left alone, so that a restart needs no room on the disk."""
    if not path.exists() or path.read_bytes() != content:
        with files.replacing(path) as draft:
            draft.write_bytes(content)
            draft.chmod(0o644)


def _self_signed(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "own.crt", folder / "own.key"
    if not certificate.exists():
        name = socket.gethostname()
        # The certificate takes its place last, so it is never there without its key.
        with files.replacing(certificate) as new_certificate, files.replacing(key) as new_key:
            commands.run(
                *("openssl", "req", "-x509", "-newkey", "ec"),
                *("-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "3650"),
                *("-subj", "/CN=Tandem"),
                *("-addext", f"subjectAltName=DNS:{name},DNS:localhost,IP:127.0.0.1"),
                *("-keyout", str(new_key), "-out", str(new_certificate)),
            )
    return certificate, key


def _tls(given: tuple[Path, Path] | None) -> Path:
    """One file with the certificate and its key, which the web UI can read and cannot change."""
    folder = paths.state_dir().resolve() / "tls"
    folder.mkdir(mode=0o750, exist_ok=True)
    shutil.chown(folder, group=web_user.user())
    pair = given or _self_signed(folder)
    try:
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(*pair, lambda: "")
    except OSError:
        raise BadInputError(
            f"{pair[0]} and {pair[1]} are not a certificate and its unencrypted key, in PEM"
        ) from None
    _publish(both := folder / "served.pem", b"\n".join(each.read_bytes() for each in pair))
    said = commands.run("openssl", "x509", "-noout", "-sha256", "-fingerprint", "-in", str(pair[0]))
    print(f"The certificate's SHA-256 is {said.partition('=')[2].strip()}", flush=True)
    return both


class _Child:
    def __init__(self, module: str, *arguments: str, inherits: tuple[int, ...] = ()) -> None:
        self._name, self._files, self._backoff = module, inherits, Backoff()
        tie = ["setpriv", "--pdeathsig", "TERM"]
        self._command = [*tie, sys.executable, "-P", "-m", module, *arguments]
        self._start()

    def _start(self) -> None:
        self._backoff.start(time.monotonic())
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, pass_fds=self._files, start_new_session=True
        )

    def tend(self) -> None:
        if self._process.poll() is None:
            return
        if self._backoff.due is None:
            self._backoff.died(time.monotonic())
            _log.error("%s has died, and is started again", self._name)
        elif self._backoff.due <= time.monotonic():
            self._start()

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            _log.warning("%s has not stopped in %d s, and is killed", self._name, STOP_SECONDS)
            self._process.kill()


def _own_address() -> str:
    others = (each for each in facts.interfaces().values() if each.name != "lo")
    return next((address for each in others for address in each.addresses), socket.gethostname())


def address_file() -> Path:
    return paths.state_dir() / "address"


def serve(listen: str, chains: Path | None, certificate: tuple[Path, Path] | None) -> None:
    privileges.require_root("The controller")
    log.start()
    if not paths.state_dir().exists():
        paths.state_dir().mkdir(parents=True)
        paths.state_dir().chmod(0o755)
    with ExitStack() as stack:
        (lock := paths.state_dir() / "serving").mkdir(exist_ok=True)
        try:
            stack.enter_context(instances.locked(lock))
        except instances.BusyError:
            raise TandemError(f"{paths.state_dir()} is already served. Stop that first") from None
        listener = stack.enter_context(_listen(listen))
        name, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(name.partition("%")[0])
        pem = _tls(certificate) if certificate or not address.is_loopback else None
        shown = _own_address() if address.is_unspecified else name
        url = f"http{'s' if pem else ''}://{f'[{shown}]' if ':' in shown else shown}:{port}"
        _publish(address_file(), url.encode())
        to_file.prepare()
        identity.make_public_folder()
        server.start()
        sampler.start()
        stack.callback(sampler.save)
        settings = json.dumps({"socket": listener.fileno(), "pem": pem and str(pem), "url": url})
        children = [
            _Child("webui", settings, inherits=(listener.fileno(),)),
            _Child("appliance.daemon.ingest"),
            _Child("appliance.daemon.forward"),
        ]

        def tend() -> None:
            for child in children:
                child.tend()
            for path, kind in ((chain_store.path(), "chains"), (versions.path(), "rules")):
                if path.exists():
                    database.keep_open(path, kind)

        for child in children:
            stack.callback(child.stop)
        controller.run(chains, tend)
