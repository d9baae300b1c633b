"""What the cluster keeps in etcd. A member asks only its own etcd, which asks the others.

Every read is linearizable. A request that timed out may still have been carried out.
"""

import base64
import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from appliance.cluster.identity import Identity
from appliance.core.errors import ConflictError, TandemError

ANSWER_SECONDS = 8
ELECTION_SECONDS = 6
"""For so long a request waits for etcd to start, or to have a leader again."""
VALUE_MAX = 1 << 20
"""For all the values of one request together."""

_ROOT = "tandem/"
_RETRY_SECONDS = 0.1
_UNAVAILABLE = (1, 4, 14)
"""gRPC's codes for a request that was cancelled, was late or could not be served."""
_NOT_BEGUN = ("no leader", "Connection refused", "not supported for learner")


class NoQuorumError(TandemError):
    """This member's etcd does not run, or does not reach most of the others."""

    def __init__(self, cause: str = "the cluster has no quorum", cure: str = "") -> None:
        usual = "Traffic goes on as it is. `tandem cluster status` shows which members are missing"
        super().__init__(cause, cure or usual)


class RefusedError(TandemError):
    """etcd has answered, and will not do it."""


class NoSuchMemberError(RefusedError):
    """No member of etcd has that ID, or the one that had it has been removed."""


@dataclass(frozen=True)
class Entry:
    key: str
    value: bytes
    revision: int
    """Of its last change. It grows with every change to any key."""


def _encoded(value: str | bytes) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


def _one(key: str) -> dict[str, Any]:
    return {"key": _encoded(_ROOT + key)}


def _all_under(prefix: str) -> dict[str, Any]:
    return _one(prefix) | {"range_end": _encoded((_ROOT + prefix).encode() + b"\xff")}


def _operation(key: str, value: str | bytes | None, lease: int) -> dict[str, Any]:
    if value is None:
        return {"request_delete_range": _one(key)}
    return {"request_put": _one(key) | {"value": _encoded(value), "lease": lease}}


def _refusal(said: str) -> TandemError:
    try:
        reply = json.loads(said)
        code, message = reply["code"], reply["message"]
    except (ValueError, KeyError, TypeError):
        return NoQuorumError("this member's etcd does not answer, so the cluster cannot be changed")
    if code in _UNAVAILABLE or "timed out" in message or "deadline" in message:
        return NoQuorumError("the cluster has no quorum, so it cannot be changed")
    kind = NoSuchMemberError if message.endswith("member not found") else RefusedError
    return kind(f"etcd refuses: {message.removeprefix('etcdserver: ')}")


class Store:
    """Threads may share one. With no `patience`, it fails at once while there is no leader."""

    def __init__(self, own: Identity, patience: float = ELECTION_SECONDS) -> None:
        import etcd3gw  # here, so that a host that is no member never loads it

        self._own, self._patience = own, patience
        self._client = etcd3gw.Etcd3Client(
            own.address,
            own.etcd_client_port,
            "https",
            ca_cert=str(own.authority),
            cert_cert=str(own.certificate),
            cert_key=str(own.key),
            timeout=ANSWER_SECONDS,
            api_path="/v3/",
        )
        self._client.session.trust_env = False  # no proxy, and no other authority
        self._client.session.headers["Grpc-Metadata-hasleader"] = "true"

    def call(self, path: str, request: Mapping[str, Any]) -> dict[str, Any]:
        """Any of etcd's v3 methods, as its JSON gateway names them."""
        from etcd3gw.exceptions import Etcd3Exception

        deadline = time.monotonic() + self._patience
        while True:
            try:
                return dict(self._client.post(self._client.get_url(path), json=request))
            except (Etcd3Exception, OSError) as error:
                said = str(getattr(error, "detail_text", error))
            if time.monotonic() >= deadline or not any(each in said for each in _NOT_BEGUN):
                raise _refusal(said)
            time.sleep(_RETRY_SECONDS)

    def _range(self, request: Mapping[str, Any]) -> list[Entry]:
        return [
            Entry(
                base64.b64decode(each["key"]).decode().removeprefix(_ROOT),
                base64.b64decode(each.get("value", "")),
                int(each["mod_revision"]),
            )
            for each in self.call("kv/range", request).get("kvs", [])
        ]

    def get(self, key: str) -> Entry | None:
        return next(iter(self._range(_one(key))), None)

    def prefix(self, prefix: str, keys_only: bool = False) -> list[Entry]:
        """In the order of their keys, which are given in full."""
        return self._range(_all_under(prefix) | {"keys_only": keys_only})

    def commit(
        self,
        expected: Mapping[str, int],
        changes: Mapping[str, str | bytes | None],
        lease: int = 0,
    ) -> int:
        """Make all the changes if each expected key is at that revision, where 0 means absent.

        None deletes a key. Returns the changes' revision, or 0 if none was made.
        """
        compare = [
            _one(key) | {"target": "MOD", "result": "EQUAL", "mod_revision": revision}
            for key, revision in expected.items()
        ]
        success = [_operation(key, value, lease) for key, value in changes.items()]
        reply = self.call("kv/txn", {"compare": compare, "success": success})
        return int(reply["header"]["revision"]) if reply.get("succeeded") else 0

    def swap(self, key: str, revision: int, value: str | bytes | None, lease: int = 0) -> int:
        """Compare and swap: `commit` for one key."""
        return self.commit({key: revision}, {key: value}, lease)

    def put(self, key: str, value: str | bytes, lease: int = 0) -> int:
        return self.commit({}, {key: value}, lease)

    def delete(self, key: str) -> None:
        self.commit({}, {key: None})

    def delete_prefix(self, prefix: str) -> None:
        self.call("kv/deleterange", _all_under(prefix))

    def lease(self, seconds: int) -> int:
        """Keys that are put with it vanish unless it is renewed in time. etcd grants 4 at least."""
        return int(self.call("lease/grant", {"TTL": seconds})["ID"])

    def renew(self, lease: int) -> bool:
        """False if it has run out."""
        reply = self.call("lease/keepalive", {"ID": lease})
        if "result" not in reply:
            raise NoQuorumError
        return int(reply["result"].get("TTL", 0)) > 0

    def revoke(self, lease: int) -> None:
        with suppress(RefusedError):  # it has run out
            self.call("lease/revoke", {"ID": lease})

    @contextmanager
    def lock(self, name: str, seconds: int = 15, wait: float = 0) -> Iterator["Lock"]:
        """Held until the block ends, or for `seconds` after this process has died or been cut off.

        Raises ConflictError if another still has it after `wait` seconds.
        """
        lock = Lock(self, f"locks/{name}", seconds)
        try:
            lock.take(self._own.name, time.monotonic() + wait)
            yield lock
        finally:
            lock.release()


class Lock:
    def __init__(self, store: Store, key: str, seconds: int) -> None:
        self._store, self._key, self._seconds = store, key, seconds
        self._held_until = time.monotonic() + seconds
        self._lease, self._revision = store.lease(seconds), 0
        self._released = threading.Event()
        threading.Thread(target=self._keep, daemon=True).start()

    def _keep(self) -> None:
        while not self._released.wait(self._seconds / 4):
            asked = time.monotonic()
            with suppress(TandemError):
                self._held_until = asked + self._seconds if self._store.renew(self._lease) else 0

    def take(self, holder: str, deadline: float) -> None:
        while not (revision := self._store.swap(self._key, 0, holder, self._lease)):
            if time.monotonic() >= deadline and (found := self._store.get(self._key)):
                what = self._key.removeprefix("locks/")
                raise ConflictError(f"{found.value.decode()} is busy with {what}", "Wait for it")
            time.sleep(2 * _RETRY_SECONDS)
        self._revision = revision

    def release(self) -> None:
        self._released.set()
        with suppress(TandemError):  # then it runs out
            self._store.revoke(self._lease)

    @property
    def is_held(self) -> bool:
        """False once etcd may have given it to another."""
        return time.monotonic() < self._held_until and not self._released.is_set()

    @property
    def guard(self) -> dict[str, int]:
        """Among what a `commit` expects, this makes it fail unless the lock is still held."""
        return {self._key: self._revision}
