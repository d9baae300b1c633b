"""Asks things of the agent in a guest, vm-images/guest/agent. The guest only ever answers."""

import os
import time
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import BaseModel, ValidationError

from appliance.guests import untrusted
from appliance.guests.wire import PeerError, Wire

PROTOCOL = 1
CHUNK = 1 << 19

_Reply = TypeVar("_Reply", bound=BaseModel)


class _Done(BaseModel):
    pass


class _Piece(BaseModel):
    data: str


class Agent:
    def __init__(self, wire: Wire, patience_seconds: float) -> None:
        self.wire = wire
        self._patience = patience_seconds

    def _call(self, shape: type[_Reply], do: str, **arguments: Any) -> _Reply:
        number = os.urandom(8).hex()
        self.wire.send({"id": number, "do": do, "time": time.time(), **arguments}, self._patience)
        reply = self.wire.receive(lambda message: message.get("id") == number, self._patience)
        if "error" in reply:
            raise PeerError(f"it failed at `{do}`: {str(reply['error'])[:300]!a}")
        try:
            return shape.model_validate(reply)
        except ValidationError:
            raise PeerError(f"its answer to `{do}` is not well formed") from None

    def hello(self) -> untrusted.Hello:
        hello = self._call(untrusted.Hello, "hello")
        if hello.protocol != PROTOCOL:
            raise PeerError("its image is from another release. Run `tandem images build`")
        return hello

    def deliver(self, bundle: BinaryIO, folder: Path) -> None:
        size, offset = bundle.seek(0, os.SEEK_END), bundle.seek(0)
        while data := bundle.read(CHUNK):
            self._call(_Done, "put", offset=offset, size=size, data=b64encode(data).decode())
            offset += len(data)
        self._call(_Done, "unpack", folder=str(folder))

    def put_flows(self, flows: BinaryIO) -> None:
        offset = flows.seek(0)
        while data := flows.read(CHUNK):
            self._call(_Done, "put_flows", offset=offset, data=b64encode(data).decode())
            offset += len(data)

    def get_flows(self, flows: BinaryIO, most_bytes: int) -> None:
        """Only the last piece may be short, so a guest cannot draw this out."""
        offset = flows.seek(0)
        while True:
            try:
                data = b64decode(self._call(_Piece, "get_flows", offset=offset).data)
            except ValueError:
                raise PeerError("its answer to `get_flows` is not base64") from None
            if (offset := offset + len(data)) > most_bytes:
                raise PeerError("it has saved more flows than its table holds")
            flows.write(data)
            if len(data) < CHUNK:
                return

    def start(self, folder: Path) -> None:
        self._call(_Done, "start", folder=str(folder))

    def signal(self, number: int) -> None:
        self._call(_Done, "signal", number=number)

    def ask(self, request: str) -> str | None:
        return self._call(untrusted.Asked, "ask", request=request).reply

    def poll(
        self, log: int, alerts: int, events: int = 0
    ) -> tuple[untrusted.Poll, bytes, bytes, bytes]:
        """What the streams hold from these offsets on. Waits a second for news, or a nudge."""
        reply = self._call(untrusted.Poll, "poll", log=log, alerts=alerts, events=events)
        try:
            return reply, b64decode(reply.log), b64decode(reply.alerts), b64decode(reply.events)
        except ValueError:
            raise PeerError("its answer to `poll` is not base64") from None

    def nudge(self) -> None:
        self.wire.send(None, self._patience)
