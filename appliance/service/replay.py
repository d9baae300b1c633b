"""Sends a capture through a private copy of a chain."""

import json
import os
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from appliance.alerts import eve, event_logs
from appliance.chain import plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.chain.replies import Account
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.core.errors import BadInputError, TandemError
from appliance.core.progress import Progress
from appliance.functions import fronts, inspection
from appliance.functions.engines import Engine, tunnel_ports
from appliance.host import native, privileges
from appliance.runtime import choice, counters, engine_health
from appliance.runtime import instance as instances
from appliance.runtime.launch import Launcher
from appliance.runtime.status import CaptureScan, ReplaySummary
from appliance.service import health, replay_drops
from tandem_ovs.ports import FRAME_MAX
from tandem_ovs.switch import COMMAND_SECONDS

OUTPUTS = (
    "alerts.jsonl",
    "events.jsonl",
    replay_drops.RECORDS,
    replay_drops.PACKETS,
    "forwarded.pcap",
    "summary.json",
)
RECORDS = "records"
FINISH_SECONDS = 600
MANY_BAD_CHECKSUMS = 0.01
LITTLE_IP = 0.1
NESTING_MAX = 16
"""As in dataplane/replay/tunnel.h."""


def _scan(capture: Path, ports: dict[str, list[int]]) -> CaptureScan:
    """Read the capture through before anything starts, so that a bad one is refused at once."""
    if capture.exists() and not capture.is_file():
        raise BadInputError(f"{capture}: not a regular file. Save the capture to one first")
    result = subprocess.run(
        [native.path("tandem-feed"), "scan", capture, json.dumps(ports)],
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        kind = BadInputError if result.returncode == 2 else TandemError
        raise kind(f"{capture}: {result.stderr.strip().removeprefix('error: ')}")
    return CaptureScan.model_validate_json(result.stdout)


def _capture_warnings(found: CaptureScan, chain: Chain, fix_checksums: bool) -> Iterator[str]:
    total = found.packets
    if total == 0:
        yield "the capture holds no packets"
    if found.ends_early:
        yield f"the capture is truncated: it ends inside packet {total + 1:,}, which is left out"
    little_ip = found.ip < LITTLE_IP * (found.ip + found.unrecognised)
    if little_ip:
        yield (
            f"only {found.ip:,} of {total:,} packets could be read as IP, so almost nothing was "
            "inspected. Check with `tcpdump -r` that the capture's link type fits its packets"
        )
    if found.opaque_ppp:
        yield (
            f"{found.opaque_ppp:,} of {total:,} packets are PPP that is compressed, encrypted or "
            "split over several links, so they cannot be inspected. Capture on the PPP interface "
            "itself, where they are plain"
        )
    if found.cut_short:
        yield (
            f"{found.cut_short:,} of {total:,} frames were cut short by the snap length, so "
            "their content cannot be inspected. Capture with `-s 0`"
        )
    if found.segmented:
        yield (
            f"{found.segmented:,} offloaded TCP frames of over {FRAME_MAX:,} bytes were cut "
            f"into {found.segments:,} segments"
        )
    if found.too_long:
        yield f"{found.too_long:,} other frames of over {FRAME_MAX:,} bytes were dropped"
    if not little_ip:  # in which case the checksums are those of noise
        yield from _checksum_warnings(found, chain, fix_checksums)


def _checksum_warnings(found: CaptureScan, chain: Chain, fix_checksums: bool) -> Iterator[str]:
    total = found.packets
    if fix_checksums:
        if found.uncheckable:
            yield (
                f"the checksums of {found.uncheckable:,} of {total:,} packets could not all be "
                "checked or repaired: they are fragments, cut short, source-routed or over "
                f"{NESTING_MAX} IP headers deep. If those checksums are bad, alerts may be missing"
            )
        return
    in_path = chain.waits_for_verdicts()
    if found.bad_checksums > MANY_BAD_CHECKSUMS * total:
        yield (
            f"{found.bad_checksums:,} of {total:,} packets have a bad checksum, as when the "
            "capturing host leaves checksums to its NIC. "
            + ("An ips step drops them" if in_path else "Engines do not reassemble them")
            + ". Use --fix-checksums"
        )
    if found.bad_checksums_in_tunnels > MANY_BAD_CHECKSUMS * found.tunnelled:
        yield (
            f"{found.bad_checksums_in_tunnels:,} of {found.tunnelled:,} packets inside "
            "tunnels have a bad checksum. Engines do not reassemble them, so alerts may be "
            "missing. Use --fix-checksums"
        )


def _make_output_folder(out: Path, capture: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInputError(f"--out {out}: {error.strerror}. Name a folder") from None
    if (out / RECORDS).exists() and not (out / RECORDS).is_dir():
        raise BadInputError(f"--out {out}: its {RECORDS} is not a folder. Use another")
    for name in OUTPUTS:
        if (out / name).exists() and ((out / name).is_dir() or (out / name).samefile(capture)):
            raise BadInputError(f"--out {out}: the results would replace its {name}. Use another")


def _reports(launcher: Launcher) -> Iterator[dict[str, int]]:
    """The feeder's lines of progress. Raises as soon as any process has died."""
    feeder = launcher.children[plan.FEEDER]
    assert feeder.stdout
    pending = b""
    while True:
        if select.select([feeder.stdout], [], [], 0.1)[0]:
            data = os.read(feeder.stdout.fileno(), 4096)
            if not data:
                feeder.wait()
                launcher.check_children()
                return
            *lines, pending = (pending + data).split(b"\n")
            yield from map(json.loads, lines)
        launcher.check_children()


def _is_linked(instance: instances.Instance) -> bool:
    """The switch takes a vhost-user port into use some time after its program has started it, and
    drops what is sent there until then."""
    numbers = {name: instance.record.port_numbers[name] for name in plan.REPLAY_PORTS}
    ports = instance.switch.ports(numbers, COMMAND_SECONDS)
    return all(name in ports and ports[name].link for name in numbers)


def _feed(launcher: Launcher, frames: int, progress: Progress) -> tuple[int, float]:
    """Returns how many frames were written, and how many seconds that took."""
    reports = _reports(launcher)
    last = next(reports)  # the feeder's port is up
    launcher.wait("the switch's ports", lambda: _is_linked(launcher.instance))
    go = launcher.children[plan.FEEDER].stdin
    assert go
    started = time.monotonic()
    os.write(go.fileno(), b"\n")
    for last in reports:
        progress("Replaying", last["done"], frames)
    return last["written"], time.monotonic() - started


def _account(launcher: Launcher, found: CaptureScan, written: int) -> Account:
    account = counters.front(launcher.instance)
    if account is None:
        raise TandemError("the front end stopped answering at the end of the replay")
    missed = account.dropped["ids_lost"] + sum(step.unaccounted() for step in account.steps)
    if account.in_flight or missed or account.packets_out != written:
        raise TandemError("packets were lost inside the chain, which is a fault in Tandem")
    account.model_fields_set.remove("in_flight")  # a summary has no such key
    unsendable = {"too_short": found.too_short, "too_long": found.too_long}  # by any port
    for reason, count in unsendable.items():
        account.dropped[reason] += count
        account.packets_in += count
    account.dropped = {reason: count for reason, count in account.dropped.items() if count}
    return account


def _write_records(records: Iterable[event_logs.Event], target: Path) -> int:
    """Returns how many there are."""
    count = 0
    with target.open("w") as file:
        for record in records:
            file.write(json.dumps(record) + "\n")
            count += 1
    return count


def _keep_records(draft: Path, target: Path, chain: str) -> None:
    """In place of those of the chain's last replay."""
    if draft.exists():
        target.mkdir(exist_ok=True)
        for old in target.glob(f"{chain}-step[1-8]-{'[0-9]' * 8}.*"):
            old.unlink()
        for path in draft.iterdir():
            path.chmod(0o644)
            shutil.move(path, target)


def run(
    file: ChainFile,
    capture: Path,
    out: Path,
    fix_checksums: bool,
    progress: Progress,
    runtime_name: str | None = None,
    engines: dict[int, Engine] | None = None,
    on_finish: Callable[[instances.Instance, Path], None] = lambda *_: None,
) -> ReplaySummary:
    """Write the results into `out`, and return the summary. A failed run replaces no result.

    `engines` are the file's, if the caller has prepared them. Once the workers have exited,
    `on_finish` gets the instance and the folder of their alerts.
    """
    fronts.prepare(file).check()
    engines = engines or inspection.prepare(file)
    runtime = choice.runtime(file, engines, runtime_name)
    in_guests = runtime.name == "vm"
    progress("Reading the capture", 0, None)
    ports = tunnel_ports.of(file.chain)
    found = _scan(capture, ports)
    privileges.require_root("A replay starts a switch, and that")
    _make_output_folder(out, capture)
    instances.sweep()
    with tempfile.TemporaryDirectory(prefix=".tandem-", dir=out.absolute()) as scratch:
        draft, logs = Path(scratch), Path(scratch) / "logs"
        events = draft / "events"
        logs.mkdir()
        events.mkdir()
        with instances.for_replay(Deployment(text=file.text)) as instance:
            # Through links, because these paths need not be UTF-8, and JSON must be.
            (instance.folder / "capture").symlink_to(capture.absolute())
            (instance.folder / "draft").symlink_to(draft)
            job = {
                "capture": str(instance.folder / "capture"),
                "output": str(instance.folder / "draft" / "forwarded.pcap"),
                "unsendable": str(
                    event_logs.log_path(instance.folder / "draft" / events.name, plan.FEEDER)
                ),
                "nanoseconds": found.nanoseconds,
                "fix_checksums": fix_checksums,
                "tunnel_ports": ports,
            }
            progress("Starting the chain and compiling its rules", 0, None)
            planned = plan.replay(file.chain, job)
            if in_guests:
                planned.functions[0].config["events_unread_max"] = replay_drops.GUEST_UNREAD_MAX
            launcher = Launcher(instance, file, planned, engines, runtime)
            launcher.places.records = draft / RECORDS
            launcher.places.events = events
            warnings = file.warnings() + launcher.start(logs, [])
            written, seconds = _feed(launcher, found.frames, progress)
            account = _account(launcher, found, written)
            warnings = [*warnings, *engine_health.warnings(instance, account)]
            progress("Inspecting unfinished streams", 0, None)
            instance.stop_functions(FINISH_SECONDS)
            for name in (worker.name for worker in account.workers()):
                refused = health.taken_from_guest(instance, name).refused
                if launcher.children[name].wait() != 0 or refused:
                    raise TandemError(f"{name} did not finish, so alerts may be missing. Try again")
            for name in instance.record.functions:
                taken = health.taken_from_guest(instance, name)
                warnings += health.missing_events(name, taken.events_refused, taken.events_lost)
            on_finish(instance, logs)

        for index, step in enumerate(file.chain.steps):
            if step.settings.recorder():
                moved = {"folder": str(out / RECORDS)}
                account.steps[index] = account.steps[index].model_copy(update=moved)
        listed = replay_drops.write(events, account.dropped, draft)
        warnings += replay_drops.warnings(listed, account.dropped, in_guests)
        event_types = [*EVENT_TYPES.values(), "firewall", "nat"]
        known = {
            "chain": file.chain.name,
            "runtime": runtime.name,
            "accelerator": runtime.accelerator,
            "alerts": _write_records(eve.every(logs), draft / "alerts.jsonl"),
            "events": _write_records(event_logs.every(events, event_types), draft / "events.jsonl"),
            "seconds": round(seconds, 3),
            "capture": found,
            "warnings": [*_capture_warnings(found, file.chain, fix_checksums), *warnings],
        }
        summary = ReplaySummary.around(account, known)
        (draft / "summary.json").write_text(json.dumps(summary.model_dump(), indent=2) + "\n")
        for name in OUTPUTS:
            (draft / name).replace(out / name)
        _keep_records(draft / RECORDS, out / RECORDS, file.chain.name)
    return summary
