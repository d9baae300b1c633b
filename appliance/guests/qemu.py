"""Becomes a guest's QEMU: python -m appliance.guests.qemu SPEC

QEMU never runs as root. Its sockets and images are opened first, so it needs no way into the run
folder. It starts paused, for the relay to release.
"""

import os
import shutil
import socket
import stat
import sys
from collections.abc import Callable
from pathlib import Path

from appliance.core import files
from appliance.guests.spec import JOURNAL_SLOT, Guest, nic_address
from appliance.host import facts, privileges

PROGRAM = Path("/usr/bin/qemu-system-x86_64")

_SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
_MACHINE = "q35,memory-backend=ram,sata=off,smbus=off,usb=off,vmport=off,smm=off,i8042=off"

# Split rings, since only their state can be recovered when the switch restarts. DPDK polls, so it
# needs no MSI-X vectors, and with them QEMU 7.2 crashes under emulation.
_NIC = (
    "virtio-net-pci,disable-legacy=on,romfile=,vectors=0,mrg_rxbuf=off,"
    "rx_queue_size=1024,tx_queue_size=1024"
)

Opener = Callable[[Path], int]


def _kernel_arguments(guest: Guest) -> str:
    words = ["console=ttyS0", "quiet", "panic=-1", f"hugepages={guest.dpdk_mb // 2}"]
    if guest.cpu is not None:
        words += [f"isolcpus=1-{len(guest.cpus) - 1}", "irqaffinity=0"]
    if guest.accelerator == "tcg":  # the emulator neither speculates nor keeps steady time
        words += ["mitigations=off", "tsc=reliable", "no_timer_check", "cryptomgr.notests"]
    return " ".join(words)


def command(guest: Guest, listen: Opener, read: Opener) -> list[str]:
    """The two functions return descriptors that QEMU will inherit."""
    nics = read(guest.file("nics"))

    def server(name: str, path: Path) -> tuple[str, str]:
        return "-chardev", f"socket,id={name},fd={listen(path)},server=on,wait=off"

    pages = f",hugetlb=on,hugetlbsize={guest.page_mb}M,prealloc=on" if guest.page_mb else ""
    pages += "" if guest.node is None else f",host-nodes={guest.node},policy=preferred"
    kvm = guest.accelerator == "kvm"
    words = [
        *(str(PROGRAM), "-name", f"{guest.chain}/{guest.name},debug-threads=on", "-S"),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-sandbox", _SANDBOX),
        *("-machine", _MACHINE, "-accel", "kvm" if kvm else "tcg,tb-size=256"),
        *("-cpu", "host" if kvm else "max,la57=off", "-smp", str(len(guest.cpus))),
        *("-object", f"memory-backend-memfd,id=ram,size={guest.memory_mb}M,share=on{pages}"),
        *("-m", f"{guest.memory_mb}M", "-append", _kernel_arguments(guest)),
        *("-kernel", f"/proc/self/fd/{read(guest.kernel)}"),
        *("-initrd", f"/proc/self/fd/{read(guest.initrd)}"),
        *(
            "-drive",
            f"file=/proc/self/fd/{read(guest.disk)},format=qcow2,if=none,id=root,readonly=on",
        ),
        *("-device", "virtio-serial-pci,disable-legacy=on,max_ports=2"),
        *("-device", "virtio-blk-pci,disable-legacy=on,drive=root"),
        *(*server("agent", guest.file("agent")), "-device", "virtserialport,chardev=agent,nr=1"),
        *(*server("console", guest.file("serial")), "-serial", "chardev:console"),
        *(*server("qmp", guest.file("qmp")), "-mon", "chardev=qmp,mode=control"),
    ]
    queues, multiqueue = (f",queues={guest.queues}", ",mq=on") if guest.queues > 1 else ("", "")
    for index in range(len(guest.nics)):
        name, slot = f"nic{index}", nic_address(index).rpartition(":")[2]
        words += [
            "-chardev",
            f"socket,id={name},path=/proc/self/fd/{nics}/{index},server=on,wait=off",
        ]
        words += ["-netdev", f"vhost-user,id={name},chardev={name}{queues}"]
        words += ["-device", f"{_NIC},netdev={name},addr={slot}{multiqueue}"]
    if guest.journal_bytes:
        journal = f"mem-path=/proc/self/fd/{read(guest.file('journal'))},size={guest.journal_bytes}"
        words += ["-object", f"memory-backend-file,id=journal,{journal},share=on"]
        words += ["-device", f"ivshmem-plain,memdev=journal,addr={JOURNAL_SLOT}"]
    return words


def _inheritable(descriptor: int) -> int:
    os.set_inheritable(descriptor, True)
    return descriptor


def _listen(path: Path) -> int:
    """The socket gets its name once it listens, so whoever sees it can connect."""
    server = socket.socket(socket.AF_UNIX)
    with files.replacing(path, durable=False) as draft:
        server.bind(str(draft))
        server.listen()
    return _inheritable(server.detach())


def _lend_folder(guest: Guest) -> None:
    """QEMU 7.2 passes no memory over a socket that it has not made itself. The relay takes this
    folder back before the guest runs."""
    folder = guest.file("nics")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    os.chown(folder, privileges.own_user(), -1)
    for index, link in enumerate(guest.nics):
        link.unlink(missing_ok=True)
        link.symlink_to(folder / str(index))


def _lend_journal(guest: Guest) -> None:
    """It outlasts this guest, for the next one to read. QEMU opens it again, to write."""
    file = os.open(guest.file("journal"), os.O_RDWR | os.O_CREAT, 0o600)
    os.ftruncate(file, guest.journal_bytes)
    os.fchown(file, privileges.own_user(), -1)
    os.close(file)


def _kvm_groups() -> list[int]:
    device = facts.KVM.stat()
    if device.st_mode & stat.S_IWOTH:
        return []
    if device.st_gid == 0 or not device.st_mode & stat.S_IWGRP:
        sys.exit(f"only root may use {facts.KVM}. Give it the group kvm, and the mode 0660")
    return [device.st_gid]


def main(spec: Path) -> None:
    guest = Guest.model_validate_json(spec.read_bytes())
    _lend_folder(guest)
    if guest.journal_bytes:
        _lend_journal(guest)
    words = command(guest, _listen, lambda path: _inheritable(os.open(path, os.O_RDONLY)))
    if guest.anywhere:
        os.sched_setaffinity(0, guest.anywhere)
    privileges.drop(_kvm_groups() if guest.accelerator == "kvm" else [])
    os.execv(words[0], words)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
