"""Whether this host is a member of a cluster, and as whom."""

import ssl
from pathlib import Path

from pydantic import Field

from appliance.cluster.records import Record
from appliance.core import files, paths
from appliance.core.errors import BadInputError, TandemError

DEFAULT_PORT = 7470
PORTS = 3
"""A member takes so many in a row: for other members, for their etcd, and for its own client."""


def folder() -> Path:
    """Root's alone. All that is in it goes when the host leaves its cluster."""
    return paths.state_dir() / "cluster"


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


class Host(Record):
    name: str
    address: str
    port: int = DEFAULT_PORT
    is_witness: bool = False
    """It only votes in etcd, and runs none of the cluster's chains."""

    @property
    def etcd_peer_port(self) -> int:
        return self.port + 1

    @property
    def etcd_client_port(self) -> int:
        return self.port + 2

    @property
    def etcd_peer_url(self) -> str:
        return f"https://{endpoint(self.address, self.etcd_peer_port)}"


class Identity(Host):
    cluster: str
    """A random name, which the members of one cluster share."""
    first_peers: dict[str, str] = Field(default={})
    """The etcd URLs of those that were members when this one joined. A founder has none."""

    @property
    def authority(self) -> Path:
        return folder() / "authority.crt"

    @property
    def authority_key(self) -> Path:
        return folder() / "authority.key"

    @property
    def certificate(self) -> Path:
        return folder() / "member.crt"

    @property
    def key(self) -> Path:
        return folder() / "member.key"

    def _context(self, protocol: ssl._SSLMethod) -> ssl.SSLContext:
        context = ssl.SSLContext(protocol)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False  # `peers` compares the whole certificate instead
        try:
            context.load_verify_locations(self.authority)
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise _damaged(f"the certificates in {folder()} cannot be read: {error}") from None
        return context

    def client_context(self) -> ssl.SSLContext:
        return self._context(ssl.PROTOCOL_TLS_CLIENT)

    def server_context(self) -> ssl.SSLContext:
        """A host that joins has no certificate yet. `peers` offers it nothing but joining."""
        context = self._context(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_OPTIONAL
        context.num_tickets = 0
        return context


def _damaged(cause: str) -> TandemError:
    return TandemError(cause, "Run `tandem cluster leave --force`, and join again")


def path() -> Path:
    return folder() / "identity.json"


def with_chains() -> Identity | None:
    """None unless this host runs the cluster's chains, which a witness does not."""
    found = own()
    return found if found and not found.is_witness else None


def is_member() -> bool:
    """Any user may ask."""
    try:
        return bool(path().stat())
    except PermissionError:
        return public_name() is not None
    except (FileNotFoundError, NotADirectoryError):
        return False


def public_folder() -> Path:
    return paths.state_dir() / "membership"


def make_public_folder() -> None:
    public_folder().mkdir(exist_ok=True)
    public_folder().chmod(0o755)


def public_name() -> str | None:
    """This member's, for a process that is not root. None on a host that is no member."""
    try:
        return (public_folder() / "name").read_text()
    except OSError:
        return None


def own() -> Identity | None:
    """None on a host that is no member."""
    try:
        return Identity.model_validate_json(path().read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        if not is_member():
            return None
        raise TandemError("on a member of a cluster, this needs root. Run it with sudo") from None
    except ValueError:
        raise _damaged(f"{path()} is damaged") from None


def required() -> Identity:
    if found := own():
        return found
    raise BadInputError(
        "this host is not a member of a cluster",
        "Make one with `tandem cluster create`, or run `tandem cluster invite` on a member",
    )


def save(identity: Identity) -> None:
    files.write(path(), identity.model_dump_json(), 0o600)
    make_public_folder()
    with files.replacing(public_folder() / "name") as draft:
        draft.write_text(identity.name)
        draft.chmod(0o644)


def forget() -> None:
    (public_folder() / "name").unlink(missing_ok=True)
    path().unlink(missing_ok=True)
