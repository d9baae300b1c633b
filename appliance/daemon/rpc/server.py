"""Answers the web UI's user, and nobody else."""

import json
import logging
import os
import socket
import socketserver
import struct
import threading
from collections.abc import Collection

from pydantic import ValidationError

from appliance.core import authors, errors, rpc
from appliance.core.complaints import refusal
from appliance.core.errors import BadInputError, TandemError
from appliance.core.rpc import Message
from appliance.daemon.rpc import jobs, operations
from appliance.daemon.rpc.registry import JOBS, QUICK, Descriptor
from appliance.host import web_user

REQUEST_MAX = 32 << 20

__all__ = ["operations", "start"]

_log = logging.getLogger(__name__)


def _receive(connection: socket.socket) -> tuple[Message, list[int]]:
    try:
        return rpc.receive(connection, REQUEST_MAX)
    except json.JSONDecodeError:  # as when the web UI is stopped while it asks
        raise BadInputError("the request is cut short, or is not JSON") from None


def _answer(request: Message, files: list[int]) -> object:
    name = request["operation"]
    authors.acting_for.set(author := str(request["author"])[:64])
    try:
        if name in JOBS:
            return jobs.start(name, request["arguments"], author, files[0] if files else None)
        return QUICK[name](**request["arguments"])
    except ValidationError as error:
        raise refusal(error) from None


class _Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        connection: socket.socket = self.request
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if (user := struct.unpack("iII", credentials)[1]) not in (os.geteuid(), web_user.user()):
            _log.warning("user %d may not use the controller's socket", user)
            return
        connection.settimeout(rpc.ANSWER_SECONDS)
        files: list[int] = []
        given: list[int] = []
        try:
            request, files = _receive(connection)
            result = _answer(request, files)
            given = [result] if isinstance(result, Descriptor) else []
            reply = {"result": result}
        except TandemError as error:
            kind = next(each for each in type(error).__mro__ if each.__module__ == errors.__name__)
            reply = {"error": str(error), "kind": kind.__name__}
            reply |= {"field": error.field} if error.field else {}
        except Exception as error:
            _log.exception("a request has met a fault in Tandem")
            reply = {"error": f"a fault in Tandem: {type(error).__name__}", "kind": ""}
        try:
            rpc.send(connection, reply, given)
        except OSError as error:
            _log.warning("a reply did not reach the web UI or the alert store: %s", error)
        finally:
            for each in files + given:
                os.close(each)


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def handle_error(self, request: object, client_address: object) -> None:
        _log.exception("a reply has met a fault in Tandem")


def _listening() -> _Server:
    os.environ[rpc.VARIABLE] = name = f"tandem-{os.urandom(8).hex()}"
    return _Server("\0" + name, _Handler)


def start() -> None:
    """In threads of this process. Its children find it through the environment."""
    threading.Thread(target=_listening().serve_forever, daemon=True).start()


def start_in_child(offered: Collection[str]) -> None:
    """For a process that will give up root. The child has only these operations, and ends with
    it. Call this before any thread starts."""
    listening, (ended, held) = _listening(), os.pipe()
    if os.fork():
        listening.server_close()
        os.close(ended)
        return
    try:
        os.close(held)
        JOBS.clear()
        for name in QUICK.keys() - offered:
            del QUICK[name]
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        os.read(ended, 1)
    finally:
        os._exit(0)
