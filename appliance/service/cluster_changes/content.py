"""Moves what is too large for etcd between members. All that arrives is checked by its digest."""

import re
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pydantic import TypeAdapter

from appliance.cluster import members, peers, reports
from appliance.cluster.members import Member
from appliance.core import paths, progress
from appliance.core.errors import NotFoundError, TandemError
from appliance.rules.data_files import COPIES_SUFFIX
from appliance.service import file_copies
from appliance.sets import replicas
from appliance.sets.replicas import CONTENT_MAX, Replica

SERVICE = "content"
SILENCE_SECONDS = 30

Parts = dict[str, bytes]
_Found = TypeVar("_Found")

_SIZES = TypeAdapter(dict[str, int])
_CHUNK = 1 << 20


def _copy(digest: str) -> Parts:
    if not re.fullmatch("[0-9a-f]{32}", digest):
        return {}
    folder = paths.copies_dir()
    tops = (folder / digest, folder / f"{digest}{COPIES_SUFFIX}")
    every = (each for top in tops for each in (top, *top.rglob("*")))
    return {str(each.relative_to(folder)): each.read_bytes() for each in every if each.is_file()}


def _parts(request: peers.Message) -> Parts:
    digest = str(request.get("digest"))
    match request.get("kind"):
        case "copy":
            return _copy(digest)
        case "file":
            return {digest: packed} if (packed := replicas.packed_file(digest)) else {}
        case "version":
            number = replicas.number_of(name := str(request.get("set")), digest)
            found = replicas.read(name, number) if number else None
            return {digest: found.model_dump_json().encode()} if found else {}
    return {}


def serve(connection: ssl.SSLSocket, _peer: str) -> None:
    connection.settimeout(SILENCE_SECONDS)
    parts = _parts(peers.receive(connection))
    peers.send(connection, {"sizes": {name: len(data) for name, data in parts.items()}})
    for data in parts.values():
        for start in range(0, len(data), _CHUNK):  # the timeout is for each call
            connection.sendall(data[start : start + _CHUNK])


def _download(holder: Member, request: peers.Message) -> Parts:
    with peers.connect(holder, SERVICE) as connection, peers.reaching(holder.name):
        connection.settimeout(SILENCE_SECONDS)
        peers.send(connection, request)
        sizes = _SIZES.validate_python(peers.receive(connection).get("sizes"))
        if sum(map(abs, sizes.values())) > CONTENT_MAX:
            raise ValueError(f"it is over {CONTENT_MAX >> 20} MiB")
        return {name: peers.read_exactly(connection, size) for name, size in sizes.items()}


def _fetch(
    what: str, request: peers.Message, first: str, verified: Callable[[Parts], _Found | None]
) -> _Found:
    """From the member that is named `first`, or else from any that has it."""
    heard, faults = reports.heard(), []
    answering = {name for name, each in heard.items() if each.current} | {first}
    holders = (each for each in members.others() if each.name in answering and not each.is_witness)
    for holder in sorted(holders, key=lambda each: each.name != first):
        progress.stage(f"Fetching {what} from {holder.name}")
        try:
            if (parts := _download(holder, request)) and (found := verified(parts)) is not None:
                return found
            faults += [f"what {holder.name} has sent does not fit its digest"] if parts else []
        except peers.PeerError as error:
            faults.append(str(error))
        except (ValueError, KeyError):
            faults.append(f"what {holder.name} has sent is not well formed")
    if faults:
        raise TandemError(f"{what} cannot be fetched: {'; '.join(faults)}")
    raise NotFoundError(f"no member that answers has {what}", f"Start {first}")


def version(name: str, key: str, first: str) -> tuple[Replica, Parts]:
    """With its files, of which only those are fetched that this host lacks."""
    what = f"a version of {name}"

    def replica_in(parts: Parts) -> Replica | None:
        found = Replica.model_validate_json(parts[key])
        return found if found.key == key else None

    def file(digest: str) -> bytes:
        return _fetch(
            what,
            {"kind": "file", "digest": digest},
            first,
            lambda parts: parts[digest] if replicas.is_intact(parts[digest], digest) else None,
        )

    found = _fetch(what, {"kind": "version", "set": name, "digest": key}, first, replica_in)
    # A change to another set may remove a file before this version is stored.
    return found, {each: replicas.packed_file(each) or file(each) for each in found.digests()}


def _keep_copy(digest: str, parts: Parts) -> bool:
    paths.copies_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=paths.copies_dir()) as scratch:
        for name, data in parts.items():
            if (relative := PurePosixPath(name)).is_absolute() or ".." in relative.parts:
                return False
            (place := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(data)
        file_copies.keep(Path(scratch, digest), digest)
    return (paths.copies_dir() / digest).exists()


def require_copy(name: str, digest: str, first: str) -> None:
    """Of a file or folder that a chain names."""
    if not (paths.copies_dir() / digest).exists():
        request = {"kind": "copy", "digest": digest}
        _fetch(f"the file {name}", request, first, lambda got: _keep_copy(digest, got) or None)
