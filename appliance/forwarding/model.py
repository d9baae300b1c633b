"""A target's settings, and how it is doing."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from appliance.core.complaints import shape
from appliance.core.models import Model

NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")
ALL, ALERT = "all", "alert"
PEM_MAX = 1 << 16

Protocol = Literal["udp", "tcp", "tls", "file"]
_Host = Annotated[
    str,
    Field(
        pattern=shape(
            r"^[A-Za-z0-9_.:-]{0,253}$",
            "write a host name or an IP address, without a port or a scheme",
        )
    ),
]
_Kind = Annotated[
    str, Field(pattern=shape(r"^[a-z0-9_-]{1,32}$", "name a type of record, such as alert or dns"))
]

_DATAGRAM_MAX = 65_000
_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}


class Target(BaseModel):
    """Where records go, and which of them."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    protocol: Protocol
    kinds: list[_Kind] = Field(
        default=[ALL], min_length=1, max_length=64, description="Values of `event_type`, or `all`."
    )
    host: _Host = ""
    port: int | None = Field(default=None, ge=1, le=65535, description="514, or 6514 for TLS.")
    message_bytes: int = Field(
        default=8000, ge=1024, le=1 << 20, description="A longer syslog message is shortened."
    )
    server_name: _Host = Field(default="", description="In the certificate, if not the host.")
    ca: str = Field(default="", max_length=PEM_MAX, description="PEM. Empty for the system's CAs.")
    client_certificate: str = Field(default="", max_length=PEM_MAX, description="PEM.")
    file_mb: int = Field(default=64, ge=1, le=16384, description="A file is rotated at this size.")

    @field_validator("ca", "client_certificate")
    @classmethod
    def _has_no_key(cls, text: str) -> str:
        if "PRIVATE KEY" in text:
            raise ValueError("it holds a private key, and would be shown. Give only certificates")
        return text.strip()

    @field_validator("message_bytes")
    @classmethod
    def _fits_a_datagram(cls, size: int, known: ValidationInfo) -> int:
        if known.data.get("protocol") == "udp" and size > _DATAGRAM_MAX:
            raise ValueError(f"a message over UDP has at most {_DATAGRAM_MAX:,} bytes")
        return size

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        if self.protocol == "file" and (self.host or self.port):
            raise ValueError("a file target takes no host or port")
        if self.protocol != "file" and not self.host:
            raise ValueError("give the collector's host")
        if self.protocol != "tls" and (self.server_name or self.ca or self.client_certificate):
            raise ValueError("certificates and a server name are only for the protocol tls")
        return self

    @property
    def peer(self) -> tuple[str, int]:
        return self.host, self.port or _PORTS[self.protocol]

    @property
    def address(self) -> str:
        host, port = self.peer
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def wants(self, kind: str) -> bool:
        return ALL in self.kinds or kind in self.kinds


class Cursor(Model):
    """A place among the records of one kind."""

    id: int = 0
    passed: int = 0
    """How many of them the event store had taken in by then. For alerts, the ID says that."""


class Position(BaseModel):
    """How far a target has come, and what became of the records before that."""

    cursors: dict[str, Cursor] = {}
    is_placed: bool = True
    """False in a backup without alerts. Once restored, it begins with the next record."""
    sent: int = 0
    lost: int = 0
    shortened: int = 0

    def of(self, kind: str) -> Cursor:
        return self.cursors.get(kind) or Cursor()


class Outcome(Model):
    """Of the tries so far. Times are in seconds since 1970."""

    last_success: float | None = None
    last_error: str = Field(default="", description="It stays after the target has recovered.")
    last_error_time: float | None = None
    failing_since: float | None = Field(default=None, description="Null while it works.")
    last_loss: float | None = None


class TargetState(Outcome):
    name: str
    settings: Target
    revision: str = Field(description="It changes with its settings. See `based_on`.")
    destination: str = Field(description="The collector's address, or the file.")
    behind: int = Field(description="How many records are not yet known to have arrived.")
    sent: int
    lost: int = Field(description="Removed by retention before they were sent.")
    shortened: int = Field(description="Sent without some fields, to fit `message_bytes`.")


class TargetTest(Model):
    """What came of sending a test record."""

    ok: bool
    message: str
