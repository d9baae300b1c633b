"""Finds the operator's FastClick, and compiles Tandem's elements against it on first use."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from appliance.core import files, settings
from appliance.core.errors import TandemError
from appliance.host import commands, native, supplied

PACKAGE = "tandem.uo"

_SOURCES = ("bridge.h", "elements.cc", "elements.hh", "handlers.hh")
_BRIDGE = "libtandem-bridge.so"
_FLAGS = [
    *("-std=gnu++17", "-O2", "-fPIC", "-shared", "-DCLICK_USERLEVEL", "-DHAVE_CONFIG_H"),
    *("-Wall", "-Wextra", "-Wshadow", "-Werror"),
    *("-fstack-protector-strong", "-Wl,-z,relro,-z,now"),
]
_NEEDED = {
    "HAVE_DPDK": "DPDK",
    "HAVE_BATCH": "batching",
    "HAVE_DYNAMIC_LINKING": "dynamic linking",
}
# Each puts Click's packets in DPDK buffers of its own layout.
_UNWANTED = ("CLICK_PACKET_USE_DPDK", "CLICK_PACKET_INSIDE_DPDK", "HAVE_DPDK_PACKET_POOL")


def unusable(problem: str) -> TandemError:
    return TandemError(
        f"`front: fastclick` needs FastClick, but {problem}",
        "Install it by its makers' instructions, with DPDK, batching and dynamic linking, and name "
        "its prefix or .deb in TANDEM_FASTCLICK or as `fastclick: FOLDER` in "
        f"{settings.path()}. See docs/reference/fastclick.md",
    )


@dataclass(frozen=True)
class Install:
    prefix: Path
    defines: dict[str, str]
    """What its configuration headers define."""

    @property
    def program(self) -> Path:
        return self.prefix / "bin" / "click"

    @property
    def has_threads(self) -> bool:
        return self.defines.get("HAVE_USER_MULTITHREAD", "0") != "0"


def find() -> Install:
    """Raises TandemError if FastClick is absent, or was configured without what Tandem needs."""
    prefix = supplied.prefix("fastclick", ["bin/click", "include/click", "include/clicknet"])
    if prefix is None:
        raise unusable("none is named")
    if not os.access(prefix / "bin" / "click", os.X_OK):
        raise unusable(f"{prefix} has no program bin/click")
    defines: dict[str, str] = {}
    for name in ("config.h", "config-userlevel.h"):
        try:
            header = (prefix / "include" / "click" / name).read_text(errors="replace")
        except OSError:
            raise unusable(f"{prefix} has no header include/click/{name}") from None
        defines |= dict(re.findall(r"^#define (\w+) (.+)", header, re.MULTILINE))
    if lacking := [what for name, what in _NEEDED.items() if defines.get(name, "0") == "0"]:
        raise unusable(f"the one in {prefix} was configured without {' and '.join(lacking)}")
    if any(defines.get(name, "0") != "0" for name in _UNWANTED):
        raise unusable(f"the one in {prefix} keeps its packets in DPDK's buffers, not its own")
    return Install(prefix, defines)


def _fingerprint(install: Install, sources: Path) -> str:
    digest = hashlib.sha256(repr((_FLAGS, sources, install.prefix, install.defines)).encode())
    for name in _SOURCES:
        digest.update((sources / name).read_bytes())
    headers = sorted((install.prefix / "include").glob("click*/**/*.h*"))
    for path in (install.program, sources / _BRIDGE, *headers):
        found = path.stat()
        digest.update(repr((path, found.st_size, found.st_mtime_ns)).encode())
    return digest.hexdigest()[:32]


def _dpdk_of(program: Path) -> str | None:
    """The name of the DPDK library that a program or library loads."""
    listing = subprocess.run(["readelf", "-d", program], capture_output=True, text=True).stdout
    found = re.search(r"\[(librte_eal\.so[.\d]*)\]", listing)
    return found[1] if found else None


def bridge() -> Path:
    """The library through which the elements reach Tandem's."""
    return native.path("fastclick") / _BRIDGE


def include_flags(install: Install) -> list[str]:
    """Warnings in these headers are not ours to mend."""
    dpdk = shlex.split(commands.run("pkg-config", "--cflags", "libdpdk"))
    flags = [f"-I{install.prefix / 'include'}", *dpdk]
    return [re.sub("^-I", "-isystem", flag) for flag in flags]


def _compile(install: Install, sources: Path, target: Path) -> None:
    if missing := [tool for tool in ("g++", "pkg-config", "readelf") if not shutil.which(tool)]:
        raise TandemError(
            f"compiling Tandem's Click elements needs {' and '.join(missing)}",
            "Run `sudo make install` in Tandem's source folder",
        )
    ours = _dpdk_of(sources / _BRIDGE)
    if _dpdk_of(install.program) != ours:
        raise unusable(f"{install.program} does not load this host's shared DPDK, {ours}")
    command = ["g++", *_FLAGS, *include_flags(install), str(sources / "elements.cc")]
    command += [str(sources / _BRIDGE), "-Xlinker", "-rpath", "-Xlinker", str(sources)]
    result = subprocess.run(
        [*command, "-o", str(target)], capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        said = result.stderr.splitlines() or [f"g++ exited with status {result.returncode}"]
        first = next((line for line in said if "error" in line), said[-1])
        raise unusable(f"Tandem's elements do not compile against {install.prefix} ({first})")


def build(install: Install) -> Path:
    """The compiled package. It is kept until Tandem or FastClick changes."""
    sources = native.path("fastclick")
    cache = supplied.cache("fastclick")
    package = cache / f"{_fingerprint(install, sources)}.uo"
    if not package.exists():
        with files.replacing(package) as draft:
            _compile(install, sources, draft)
            draft.chmod(0o644)
    return package
