"""Makes this host a member of a cluster, and ends that. None of it stops a chain."""

import errno
import ipaddress
import re
import secrets
import shutil
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from appliance.cluster import (
    admission,
    certificates,
    daemon_process,
    etcd,
    identity,
    members,
    peers,
    reports,
)
from appliance.cluster.admission import Admission, Application
from appliance.cluster.certificates import Authority
from appliance.cluster.identity import PORTS, Host, Identity, endpoint
from appliance.cluster.invitations import INVITE_AGAIN, Token
from appliance.cluster.members import Member
from appliance.cluster.store import NoQuorumError, Store
from appliance.core import files, paths, progress
from appliance.core.errors import BadInputError, ConflictError, NotFoundError, TandemError
from appliance.core.names import NAME
from appliance.daemon.member import duties, membership
from appliance.host import privileges
from appliance.host.processes import uninterrupted
from appliance.runtime import gate
from appliance.runtime import instance as instances

START_SECONDS = 60
TURN_SECONDS = 3
"""For the controller, which has the lock while it starts the daemon."""
CHANGE_SECONDS = 30
"""For a member to make a change to the list of members."""


@contextmanager
def _alone(action: str) -> Iterator[None]:
    """One command at a time, and the controller starts no daemon meanwhile."""
    privileges.require_root(action)
    if not paths.state_dir().exists():
        paths.state_dir().mkdir(parents=True)
        paths.state_dir().chmod(0o755)
    identity.folder().mkdir(exist_ok=True)
    identity.folder().chmod(0o700)
    with ExitStack() as stack:
        deadline = time.monotonic() + TURN_SECONDS
        while True:
            try:
                stack.enter_context(instances.locked(identity.folder()))
                break
            except instances.BusyError:
                if time.monotonic() > deadline:
                    raise ConflictError("another `tandem cluster` command is at work") from None
                time.sleep(0.1)
        try:
            yield
        finally:
            if not identity.is_member():
                shutil.rmtree(identity.folder())


def _own_name() -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])[:32]


def _address_towards(token: Token) -> str:
    family = socket.AF_INET6 if ":" in token.address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe, peers.reaching(token.address):
        probe.connect((token.address, token.port))  # which sends nothing
        return str(probe.getsockname()[0])


def _require_free(address: str, first: int) -> None:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for port in range(first, first + PORTS):
        try:
            socket.create_server((address, port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                cure = f"A member takes {PORTS} ports in a row. Choose the first with --port"
                raise ConflictError(f"{endpoint(address, port)} is in use", cure) from None
            cure = "Give its address on the management network, as `ip address` shows it"
            raise BadInputError(f"--address {address}: this host does not have it", cure) from None


def _require_gates() -> None:
    """The others would take such a chain for one that is down, and a NAT would be active twice."""
    for each in instances.running():
        if gate.is_wanted(each.record.chain) and gate.is_missing(each):
            raise ConflictError(
                f"an earlier release has started {each.record.name}, so it cannot fail over",
                "Restart it first, with `tandem down` and `tandem up`",
            )


def _new_host(name: str | None, address: str, port: int, is_witness: bool) -> Host:
    if own := identity.own():
        raise ConflictError(
            f"this host is already a member of a cluster, as {own.name}",
            "`tandem cluster status` shows it, and `tandem cluster leave` takes the host out",
        )
    name = _own_name() if name is None else name
    if not NAME.fullmatch(name):
        cure = "Give --name up to 32 letters, digits, _ and -, with a letter or a digit first"
        raise BadInputError(f"a member cannot be named {name!r}", cure)
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        raise BadInputError(f"--address {address}: write an IP address, like 192.0.2.1") from None
    is_scoped = parsed.version == 6 and (parsed.is_link_local or "%" in address)
    if parsed.is_unspecified or parsed.is_multicast or is_scoped:
        cure = "Give this host's address on the management network"
        raise BadInputError(f"--address {address}: other members cannot connect to that", cure)
    if not is_witness:
        _require_gates()
    etcd.require()
    _require_free(str(parsed), port)
    return Host(name=name, address=str(parsed), port=port, is_witness=is_witness)


def _install(own: Identity, authority: Authority, key: str, certificate: str) -> None:
    """The identity comes last, since it is what makes the host a member."""
    contents = {
        own.authority: authority.certificate,
        own.authority_key: authority.key,
        own.key: key,
        own.certificate: certificate,
    }
    for path, content in contents.items():
        files.write(path, content, 0o600)
    identity.save(own)


def _become_founder(host: Host) -> Identity:
    own = Identity(**host.model_dump(include=set(Host.model_fields)), cluster=secrets.token_hex(4))
    authority, key = Authority.new(own.cluster), certificates.new_key()
    _install(own, authority, key, authority.certify(own, certificates.public_part(key)))
    return own


def _dissolve() -> list[str]:
    """End this host's membership here, whatever the others think. Returns warnings."""
    with uninterrupted():
        daemon_process.stop()
        identity.forget()
        warnings = []
        for name in duties.WITH_CHAINS:
            try:
                getattr(duties.load(name), "after_leaving", lambda: None)()
            except (TandemError, OSError) as error:
                warnings.append(str(error))
        return warnings


def _last_complaint() -> str:
    with suppress(OSError):
        lines = daemon_process.log_path().read_text(errors="replace").splitlines()
        for mark in (" ERROR ", " WARNING ", "Error: "):
            if found := [line for line in lines if mark in line]:
                return f". Its daemon said: {found[-1].partition(mark)[2]}"
    return ""


def _patiently(what: str, cure: str = "") -> Iterator[None]:
    """A loop that ends with an error if the daemon dies, or its time runs out."""
    deadline = time.monotonic() + START_SECONDS
    while daemon_process.running() and time.monotonic() < deadline:
        yield
        time.sleep(0.1)
    raise TandemError(what + _last_complaint(), cure)


def _await_quorum(own: Identity) -> None:
    """Until this member's daemon answers, and has the list of members from etcd."""
    itself = admission.as_member(own)
    for _ in _patiently("this member's etcd has not started"):
        with suppress(peers.PeerError):
            if peers.ask(itself, membership.REFRESH, {})["has_quorum"] and members.known():
                return


def create(name: str | None, address: str, port: int) -> Identity:
    with _alone("Making a cluster"):
        host = _new_host(name, address, port, is_witness=False)
        try:
            etcd.erase()
            members.save(members.Roster())
            own = _become_founder(host)
            progress.stage("Starting etcd")
            daemon_process.start()
            for _ in _patiently("etcd has not started"):
                with suppress(NoQuorumError):
                    admission.found(Store(own, patience=0), own)
                    break
            _await_quorum(own)
        except BaseException:
            _dissolve()
            raise
        return own


def _ask_inviter(
    token: Token, context: ssl.SSLContext, service: str, request: peers.Message
) -> peers.Message:
    try:
        with (
            peers.reaching(f"the member at {endpoint(token.address, token.port)}"),
            peers.dial(token.address, token.port, context, service, peers.ANSWER_SECONDS) as line,
        ):
            line.settimeout(CHANGE_SECONDS)
            peers.send(line, request)
            reply = peers.receive(line)
    except peers.PeerError as error:
        cure = "See that it runs, and that no firewall is in the way. Or invite from another member"
        raise TandemError(str(error), cure) from None
    return peers.accepted(reply)


def _authority(token: Token) -> str:
    """Its certificate. Nothing secret is sent to a host that has not proved itself by this."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    offered = str(_ask_inviter(token, context, membership.AUTHORITY, {}).get("certificate"))
    with suppress(ValueError):
        if certificates.fingerprint(offered) == token.authority:
            return certificates.first_of(offered)
    where = endpoint(token.address, token.port)
    raise BadInputError(f"the host at {where} is not of the cluster of this token", INVITE_AGAIN)


def _ports_cure(own: Identity) -> str:
    ports = f"{own.port} and {own.etcd_peer_port}"
    return f"Members must reach each other's first two TCP ports, which here are {ports}"


def _await_copy(own: Identity) -> None:
    store = Store(own, patience=0)
    for _ in _patiently("this host's etcd has not reached the others", _ports_cure(own)):
        with suppress(TandemError):
            peers.ask(admission.as_member(own), reports.VIEW, {})
            if store.call("maintenance/status", {}).get("leader"):
                return


def _await_vote(own: Identity, inviter: Member) -> None:
    for _ in _patiently("this host's etcd has not caught up", _ports_cure(own)):
        with suppress(peers.PeerError):
            if peers.ask(inviter, membership.PROMOTE, {}, CHANGE_SECONDS)["has_vote"]:
                return


def _hear_each_other(own: Identity, other: Member) -> bool:
    with suppress(peers.PeerError, ValueError):
        view = reports.View.model_validate(peers.ask(other, reports.VIEW, {})).members
        is_heard = own.name in view and view[own.name].has_quorum
        return is_heard and reports.heard()[other.name].current is not None
    return False


def _await_reports(own: Identity) -> None:
    """Briefly, so that the next status or change, on any member, includes this one."""
    deadline = time.monotonic() + peers.ANSWER_SECONDS
    for other in members.others():
        while time.monotonic() < deadline and not _hear_each_other(own, other):
            time.sleep(0.1)


def _withdraw(inviter: Member) -> bool:
    """Whether the cluster is known to be as it was."""
    try:
        peers.ask(inviter, membership.LEAVE, {}, CHANGE_SECONDS)
    except peers.RemovedError:
        pass
    except TandemError:
        return False
    return True


def join(text: str, name: str | None, address: str | None, port: int, is_witness: bool) -> Identity:
    token = Token.parse(text)
    with _alone("Joining a cluster"):
        host = _new_host(name, address or _address_towards(token), port, is_witness)
        authority, key = _authority(token), certificates.new_key()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(cadata=authority)
        application = Application(
            **host.model_dump(), secret=token.secret, public_key=certificates.public_part(key)
        )
        reply = _ask_inviter(token, context, membership.JOIN, application.model_dump())
        admitted = Admission.model_validate(reply)
        present = [each for each in admitted.roster.members if each.name != host.name]
        inviter = next(e for e in present if (e.address, e.port) == (token.address, token.port))
        first_peers = {each.name: each.etcd_peer_url for each in present}
        own = Identity(**host.model_dump(), cluster=admitted.cluster, first_peers=first_peers)
        may_have_vote = False
        try:
            etcd.erase()
            members.save(admitted.roster)
            _install(own, Authority(authority, admitted.authority_key), key, admitted.certificate)
            progress.stage("Copying the cluster's state")
            daemon_process.start()
            _await_copy(own)
            may_have_vote = True
            _await_vote(own, inviter)
        except BaseException as error:
            with uninterrupted():
                # The others may need this host's vote by now, even to take it away again.
                if (identity.is_member() and _withdraw(inviter)) or not may_have_vote:
                    _dissolve()
                    raise
            raise TandemError(
                f"{error or 'interrupted'}. This host may have a vote, so it stays a member",
                "See `tandem cluster status`",
            ) from None
        _await_quorum(own)
        membership.refresh_all()
        _await_reports(own)
        return own


def _alive() -> set[str]:
    return {name for name, heard in reports.heard().items() if heard.current}


def _take_leave(own: Identity) -> None:
    alive = _alive()
    admission.require_quorum_without(own.name, [each.name for each in members.known()], alive)
    successor = next(each for each in members.others() if each.name in alive)
    with suppress(NoQuorumError):  # this member's etcd may be the only one that is out of order
        admission.hand_over_lead(Store(own, patience=0), successor)
    with suppress(peers.RemovedError):
        peers.ask(successor, membership.LEAVE, {}, CHANGE_SECONDS)


def leave(force: bool) -> list[str]:
    """Returns warnings."""
    with _alone("Leaving a cluster"):
        if not identity.is_member():
            identity.required()
        warnings = []
        try:
            if members.others() and not members.is_removed():
                _take_leave(identity.required())
        except TandemError as error:
            if not force:
                cure = "`tandem cluster leave --force` leaves without telling the others"
                raise type(error)(str(error), cure) from None
            warnings.append(
                "the others have not been told, and still count on this host's vote. Run "
                "`tandem cluster remove` on one of them"
            )
        return warnings + _dissolve()


def remove(name: str, force: bool) -> None:
    privileges.require_root("Removing a member")
    own = identity.required()
    store = Store(own)
    if name == own.name:
        raise BadInputError(f"{name} is this host", "Run `tandem cluster leave`")
    try:
        present = admission.roster(store).members
    except NoQuorumError as error:
        cure = "If most members are gone for good, run `tandem cluster recover`"
        raise NoQuorumError(error.diagnosis.cause, cure) from None
    if name not in (names := [each.name for each in present]):
        raise NotFoundError(f"there is no member {name!r}", f"The members are {', '.join(names)}")
    alive = {each for each, heard in reports.ask_each().items() if heard.current}
    if name in alive and not force:
        cure = "Run `tandem cluster leave` there, or give --force"
        raise ConflictError(f"{name} still answers", cure)
    voters = [each.name for each in present if not each.is_joining]
    admission.require_quorum_without(name, voters, alive)
    admission.expel(store, name)
    membership.refresh_all()


def _rewrite_as_only_member(own: Identity) -> None:
    server = etcd.start(own, alone=True)
    said: list[bytes] = []
    threading.Thread(target=said.extend, args=(server.stdout,), daemon=True).start()
    try:
        admission.found(Store(own, patience=START_SECONDS), own)
    except NoQuorumError:
        last = said[-1].decode(errors="replace").strip() if said else "nothing"
        raise TandemError(f"etcd has not started. It said: {last}") from None
    finally:
        server.terminate()
        server.wait()


def recover(force: bool) -> list[str]:
    """Make this host the only member, with what its etcd has stored. Returns those it has lost.

    The authority is a new one, so no former member can connect, whatever it has kept.
    """
    with _alone("Recovering a cluster"):
        before = identity.required()
        etcd.require()
        heard = reports.ask_each()
        if not force and (voting := [name for name, each in heard.items() if each.has_quorum]):
            raise ConflictError(
                f"the cluster still has a quorum, as {voting[0]} says",
                "Take dead members out with `tandem cluster remove`, or give --force",
            )
        if not etcd.has_data():
            cure = "Recover on another member. If none is left, leave with --force and create anew"
            raise TandemError(f"this member's data in {etcd.folder()} is gone", cure)
        lost = [each.name for each in members.others()]
        with uninterrupted():
            daemon_process.stop()
            own = _become_founder(before)
            itself = admission.as_member(own)
            members.save(members.Roster(members=[itself]))
            members.forget_removal()
            _rewrite_as_only_member(own)
            daemon_process.start()
        _await_quorum(own)
        return lost


def start() -> None:
    with _alone("Starting a member"):
        own = identity.required()
        if not daemon_process.running():
            daemon_process.start()
        itself = admission.as_member(own)
        for _ in _patiently("the member's daemon does not answer"):
            with suppress(peers.PeerError):
                peers.ask(itself, reports.VIEW, {})
                return


def stop() -> None:
    if identity.is_member():
        with _alone("Stopping a member"):
            daemon_process.stop()
