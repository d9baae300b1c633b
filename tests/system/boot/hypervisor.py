"""A libvirt host of the tests' own: private network, files and processes, and no way out."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from appliance.host import facts as this_host

ROOT = Path(__file__).parents[3]
BUILT = ROOT / "build/appliance"
BOOT_SECONDS = 900

_PRIVATE = ("/etc/libvirt", "/var/lib/libvirt", "/var/log/libvirt", "/var/cache/libvirt")

# Without systemd, libvirtd can use neither cgroups nor a security driver.
_QEMU_SETTINGS = """
security_driver = "none"
cgroup_controllers = []
namespaces = []
remember_owner = 0
"""
_QEMU_AS_ROOT = """
user = "root"
group = "root"
"""

# What is written in these stays in the test's folder, and is there again at the next start.
_OWN_DISK = """
for folder in /etc /var/lib; do
    mkdir -p "changes$folder" "work$folder"
    layers="lowerdir=$folder,upperdir=$PWD/changes$folder,workdir=$PWD/work$folder"
    mount -t overlay -o "$layers" overlay "$folder"
done
"""

# libvirtd tries any /dev/kvm that it finds, so it gets a /dev without one that is unusable.
_DEVICES = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "fd", "net/tun"]
_DEVICES += ["kvm"] if this_host.has_kvm() else []

_START = f"""
mkdir -p dev
mount -t tmpfs -o mode=755 tmpfs dev
for name in {" ".join(_DEVICES)}; do cp -a --parents "/dev/$name" .; done
mkdir dev/pts dev/shm
mount --bind /dev/pts dev/pts
mount --move dev /dev
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mkdir /run/lock
for folder in {" ".join(_PRIVATE)}; do mount --bind ".$folder" "$folder"; done
ip link set lo up
virtlogd --daemon
libvirtd &
touch started
wait
"""


def wait_for(condition, what, seconds=BOOT_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(1)
    return result


class Hypervisor:
    def __init__(self, folder, pid):
        self.folder = folder
        self.images = folder / "var/lib/libvirt/images"
        self._enter = [
            *("nsenter", f"--net=/proc/{pid}/ns/net", f"--mount=/proc/{pid}/ns/mnt"),
            *(f"--pid=/proc/{pid}/ns/pid_for_children", f"--wdns={folder}"),
            *("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", f"HOME={folder}", "LANG=C.UTF-8"),
        ]

    def command(self, *command):
        return [*self._enter, *map(str, command)]

    def attempt(self, *command, stdin="", seconds=BOOT_SECONDS):
        return subprocess.run(
            self.command(*command), input=stdin, capture_output=True, text=True, timeout=seconds
        )

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, f"{command}:\n{result.stdout}\n{result.stderr}"
        return result.stdout

    def virsh(self, *arguments):
        return self.run("virsh", "--quiet", *arguments).strip()


@contextmanager
def hypervisor(folder, stock=False):
    """A `stock` one runs QEMU as libvirt's own user, may run Tandem in its usual folders, and can
    be started again as after a power cut."""
    for name in (*_PRIVATE, "/var/lib/libvirt/images", "/var/log/libvirt/qemu"):
        (folder / name[1:]).mkdir(parents=True, exist_ok=True)
    (folder / "etc/libvirt/qemu.conf").write_text(_QEMU_SETTINGS + ("" if stock else _QEMU_AS_ROOT))
    is_reboot = (folder / "started").exists()
    (folder / "started").unlink(missing_ok=True)
    script = _OWN_DISK + _START if stock else _START
    # When unshare ends, so does every process in its namespace.
    private = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")
    with (
        (folder / "libvirtd.log").open("w") as log,
        subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *private, "sh", "-ec", script],
            cwd=folder,
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            wait_for((folder / "started").exists, "the namespaces", 60)
            host = Hypervisor(folder, process.pid)
            if not is_reboot:  # it answers only once it has started its VMs, which may wait
                wait_for(lambda: host.attempt("virsh", "version").returncode == 0, "libvirtd", 120)
            yield host
        finally:
            process.kill()
            if not stock:
                shutil.rmtree(folder / "var/lib/libvirt/images")
