"""One request and one reply on each connection, as JSON, with at most one open file beside it."""

import json
import os
import socket
from typing import IO, Any, Generic, Literal, TypeVar

from appliance.core import errors
from appliance.core.errors import TandemError
from appliance.core.models import Model, Omitted, to_json

VARIABLE = "TANDEM_CONTROL"
"""Names the controller's abstract socket."""

ANSWER_SECONDS = 120

Message = dict[str, Any]
"""Its values may be models. They arrive as plain JSON values."""

_Result = TypeVar("_Result")


class Job(Model, Generic[_Result]):
    """A slow operation. Ask /jobs/{id} until it is no longer running."""

    id: str
    operation: str
    started: float
    state: Literal["running", "done", "failed"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    result: Omitted[_Result] = None
    error: Omitted[str] = None


class UnreachableError(TandemError):
    pass


def send(connection: socket.socket, message: Message, files: list[int]) -> None:
    data = to_json(message).encode()
    socket.send_fds(connection, [b" "], files)
    connection.sendall(data)
    connection.shutdown(socket.SHUT_WR)


def receive(connection: socket.socket, most: int) -> tuple[Message, list[int]]:
    _, files, _, _ = socket.recv_fds(connection, 1, 1)
    try:
        with connection.makefile("rb") as stream:
            return json.loads(stream.read(most)), files
    except BaseException:
        for each in files:
            os.close(each)
        raise


class Client:
    def __init__(self, author: str = "") -> None:
        self._author = author

    def _ask(self, operation: str, arguments: Message, files: list[int]) -> tuple[Any, list[int]]:
        request = {"operation": operation, "arguments": arguments, "author": self._author}
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_SECONDS)
                connection.connect("\0" + os.environ[VARIABLE])
                send(connection, request, files)
                reply, given = receive(connection, -1)
        except (OSError, ValueError, KeyError):
            raise UnreachableError(
                "the controller does not answer. Traffic goes on without it"
            ) from None
        if "error" in reply:
            raise getattr(errors, reply["kind"], TandemError)(
                reply["error"], field=reply.get("field", "")
            )
        return reply["result"], given

    def call(self, operation: str, /, **arguments: Any) -> Any:
        return self._ask(operation, arguments, [])[0]

    def upload(self, operation: str, file: IO[bytes], /, **arguments: Any) -> Any:
        return self._ask(operation, arguments, [file.fileno()])[0]

    def open(self, operation: str, /, **arguments: Any) -> int:
        return self._ask(operation, arguments, [])[1][0]
