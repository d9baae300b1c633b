"""The token with which one host joins. etcd has only a digest of its secret."""

import base64
import hashlib
import ipaddress
import secrets
import struct
import time
import zlib
from dataclasses import dataclass, field

from appliance.cluster import certificates
from appliance.cluster.identity import Identity
from appliance.cluster.records import Record
from appliance.cluster.store import Store
from appliance.core.errors import BadInputError

INVITE_AGAIN = "Run `tandem cluster invite` on a member for a new one"

_PREFIX = "tandem1-"
_HEAD = struct.Struct("!32s16sH")
_CHECK = struct.Struct("!I")
_REMEMBERED_SECONDS = 7 * 24 * 3600
"""Longer than any lasts, so that a late host is told why its token is refused."""


@dataclass(frozen=True)
class Token:
    authority: str
    """The fingerprint of the cluster's authority, by which the host knows whom it joins."""
    secret: str = field(repr=False)
    address: str
    port: int

    def text(self) -> str:
        data = _HEAD.pack(bytes.fromhex(self.authority), bytes.fromhex(self.secret), self.port)
        data += ipaddress.ip_address(self.address).packed
        data += _CHECK.pack(zlib.crc32(data))
        return _PREFIX + base64.b32encode(data).decode().rstrip("=").lower()

    @classmethod
    def parse(cls, text: str) -> "Token":
        body = "".join(text.split()).removeprefix(_PREFIX)
        try:
            data = base64.b32decode(body + "=" * (-len(body) % 8), casefold=True)
            data, check = data[: -_CHECK.size], data[-_CHECK.size :]
            if check != _CHECK.pack(zlib.crc32(data)):
                raise ValueError
            authority, secret, port = _HEAD.unpack_from(data)
            address = ipaddress.ip_address(data[_HEAD.size :])
        except (ValueError, struct.error):
            raise BadInputError(
                "that is not a token, or a part of it is missing",
                "Copy the whole command that `tandem cluster invite` prints",
            ) from None
        return cls(authority.hex(), secret.hex(), str(address), port)


class Invitation(Record):
    expires: float
    """By the clock of the member that made it, which is also the one that is shown it."""


def key(secret: str) -> str:
    return f"invitations/{hashlib.sha256(secret.encode()).hexdigest()}"


def use_key(invitation: str) -> str:
    """It holds the name of the host that has joined with this one."""
    return f"{invitation}/used"


def remembering(store: Store) -> int:
    """A lease for these keys."""
    return store.lease(_REMEMBERED_SECONDS)


def make(own: Identity, store: Store, minutes: float) -> tuple[Token, float]:
    """With the time at which it expires."""
    authority = certificates.fingerprint(own.authority.read_text())
    token = Token(authority, secrets.token_hex(16), own.address, own.port)
    invitation = Invitation(expires=time.time() + 60 * minutes)
    store.put(key(token.secret), invitation.model_dump_json(), remembering(store))
    return token, invitation.expires


def check(store: Store, secret: str) -> str:
    """Returns the key of its invitation, if that is still open."""
    if not (entry := store.get(key(secret))):
        raise BadInputError("the cluster does not know this token", INVITE_AGAIN)
    if used := store.get(use_key(entry.key)):
        cause = f"{used.value.decode()} has already joined with this token, which is for one host"
        raise BadInputError(cause, INVITE_AGAIN)
    if Invitation.model_validate_json(entry.value).expires < time.time():
        raise BadInputError("this token has expired", INVITE_AGAIN)
    return entry.key
