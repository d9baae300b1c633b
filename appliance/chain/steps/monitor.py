import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from appliance.chain.fields import FieldError, Location, Options, Text
from appliance.chain.steps.base import FrontFile
from appliance.chain.steps.recording import Recording
from appliance.chain.steps.status import Count, Shown, StepStatus
from appliance.core.names import NAME
from appliance.host import native

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

SHIPPED = ("changed-retransmissions", "flow-log", "syn-retransmissions")
SIZE_MAX = 64 << 20
TRIAL_SECONDS = 10
RELAY_MB = 16
"""For the packets that other shards copy to the first. dataplane/lib/steps/monitor/relay.c."""


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(native.path("monitors").glob("*.so"))}


def _bad_module(message: str) -> FieldError:
    return FieldError(("module",), message)


class MonitorStatus(StepStatus):
    kind: Literal["monitor"]
    flows: Count
    flows_active: Count = 0
    flows_refused: Count
    packets_missed: Count = 0
    memory: Count = 0
    bytes_missing: Count
    overflows: Count = 0
    lines: Count
    lines_lost: Count
    counters: dict[str, Count]
    module: Shown[str] = ""
    folder: str = ""

    def line(self) -> str:
        own = "".join(f"; {name} {count:,}" for name, count in self.counters.items())
        logged = f"; {self.lines:,} lines in {self.folder}" if self.lines else ""
        trouble = self.listed_if_any(
            "flows_refused", "packets_missed", "bytes_missing", "lines_lost"
        )
        return f"monitor {self.module}; {self.flows:,} flows{own}{logged}{trouble}"

    def unaccounted(self) -> int:
        return self.packets_missed


class Monitor(Recording):
    """Runs your own C function on the events of each flow, and keeps what it logs."""

    STATUS = MonitorStatus
    FOLDED: ClassVar = {
        "Limit it to some traffic": "match mark",
        "Log files": "folder file_mb files",
        "Memory": "stream_kb memory_mb",
    }
    WEB_UI_MAY_USE = True
    SUFFIX = "jsonl"

    module: Text = Field(
        description="A shared object, relative to the chain file, or one of flow-log, "
        "syn-retransmissions and changed-retransmissions."
    )
    options: Options = Field(default={}, max_length=64, description="The module's own settings.")
    stream_kb: int = Field(
        default=256, ge=4, le=4096, description="The most that one direction of a flow may buffer."
    )
    memory_mb: int = Field(
        default=64, ge=1, le=1 << 16, description="For the state and the buffers of all flows."
    )

    def host_paths(self) -> Iterator[tuple[Location, str]]:
        yield from super().host_paths()
        if not NAME.fullmatch(self.module):
            yield ("module",), "a module's path"

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {
            "options": self.options,
            "stream_bytes": self.stream_kb << 10,
            "memory_bytes": self.memory_mb << 20,
        }

    def inputs(self) -> list[str]:
        return [] if self.module in SHIPPED else [self.module]

    def _find(self, file: "ChainFile") -> Path:
        """The path to read."""
        if self.module in shipped():
            return shipped()[self.module]
        path, shown = file.readable(self.module), file.locate(self.module)
        if not path.is_file():
            is_name = NAME.fullmatch(self.module)
            others = f", or use one of {', '.join(shipped())}" if is_name else ""
            raise _bad_module(f"{shown} is not a file. Correct the path{others}")
        if path.stat().st_size > SIZE_MAX:
            raise _bad_module(f"{shown} has over {SIZE_MAX >> 20} MiB. Strip it")
        return path

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        shown = shipped().get(self.module) or file.locate(self.module)
        try:
            content = self._find(file).read_bytes()
        except OSError as error:
            raise _bad_module(f"{shown}: {error.strerror}") from None
        if not content.startswith(b"\x7fELF"):
            raise _bad_module(
                f"{shown} is not a shared object. Compile it with "
                "`cc -shared -fPIC $(tandem monitor-flags) -o NAME.so NAME.c`"
            )
        return super().front_files(file) | {"module": FrontFile("so", content)}

    def check_files(self, file: "ChainFile") -> None:
        """Load and start the module, in a process of its own."""
        super().check_files(file)
        try:
            result = subprocess.run(
                [native.path("tandem-try-monitor"), self._find(file), json.dumps(self.options)],
                env={"PATH": os.defpath},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TRIAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _bad_module(f"it did not start within {TRIAL_SECONDS} s") from None
        if result.returncode < 0:
            raise _bad_module(f"it was killed by signal {-result.returncode} as it started")
        if result.returncode > 0:
            raise _bad_module(result.stderr.strip().rpartition("\n")[2][:300])

    def heap_mb(self) -> int:
        return self.memory_mb + RELAY_MB
