"""The front end that is the operator's FastClick, running the elements of dataplane/fastclick."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.core import settings
from appliance.core.errors import BadInputError, TandemError
from appliance.core.yaml_files import ERRORS_SHOWN
from appliance.functions.fronts import click_config, click_package
from appliance.functions.fronts.interface import Front
from appliance.functions.invocation import (
    GUEST_LIBRARIES,
    GUEST_PROGRAMS,
    HOST,
    GuestFiles,
    PathMap,
)

CHECK_SECONDS = 60

_CHECK_DPDK = ["--no-pci", "--no-huge", "--no-shconf", "--no-telemetry", "-m", "64"]

# Click names a file and line, and may go on in indented lines.
_COMPLAINT = re.compile(r"^\S*\.click:(\d{1,9}): (.*(?:\n  .*)*)", re.MULTILINE)


def _with_shard_threads(config: dict[str, Any]) -> list[str]:
    """DPDK's arguments. Click makes a thread of each lcore, and a replay needs only one."""
    arguments: list[str] = list(config["dpdk"])
    threads = 1 if "replay" in config["ports"] else config.get("shards", 1)
    for shard in range(1, threads):
        cpus = ",".join(map(str, config["shard_cpus"][shard - 1]))
        arguments[arguments.index("--lcores") + 1] += f",{shard}@({cpus})"
    return arguments


class FastClick:
    def __init__(self, file: ChainFile) -> None:
        self._file = file
        self._config = click_config.compile_chain(file)
        self._install = click_package.find()

    def describe(self) -> str:
        self.check()
        version = self._install.defines.get("CLICK_VERSION", "").strip('"')
        return f"FastClick {version} in {self._install.prefix}"

    def check(self) -> None:
        """Have FastClick configure every element. None is started."""
        step_files.check(self._file)
        if self._file.chain.shards > 1 and not self._install.has_threads:
            raise TandemError(
                f"the FastClick in {self._install.prefix} was configured without multithreading",
                "Install one that has it, or set `front_cores: 1`",
            )
        core = ["--lcores", f"0@{min(os.sched_getaffinity(0))}"]
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            command = self._command(Path(scratch) / "front.click", core + _CHECK_DPDK, HOST)
            try:
                result = subprocess.run(
                    [*command, "CHECK=true"],
                    env={"PATH": os.defpath, "RUNTIME_DIRECTORY": scratch},
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    errors="replace",
                    timeout=CHECK_SECONDS,
                )
            except subprocess.TimeoutExpired:
                raise self._failure(f"did not finish loading within {CHECK_SECONDS} s") from None
        if result.returncode < 0:
            raise self._failure(f"was killed by signal {-result.returncode} while loading")
        if result.returncode > 0:
            said = " ".join(" ".join(result.stdout.splitlines()[-3:]).split())
            raise self.refusal(result.stdout) or self._failure(f"did not start ({said})")

    def _failure(self, what: str) -> Exception:
        """For a failure that names no line. It is the user's if FastClick runs without theirs."""
        if not self._config.spans:
            return click_package.unusable(f"{self._install.program} {what}")
        user = self._config.spans[0].user
        plain = user.file.chain.model_copy(update={"steps": []})
        with settings.with_prefixes(user.file.prefixes):
            FastClick(replace(user.file, chain=plain)).check()
        return user.error(None, f"with this chain's click steps, FastClick {what}")

    def guest_files(self) -> GuestFiles:
        program, bridge = Path("/opt/fastclick/bin/click"), click_package.bridge()
        files = {
            self._install.program: program,
            click_package.build(self._install): GUEST_PROGRAMS / click_package.PACKAGE,
            bridge: GUEST_LIBRARIES / bridge.name,
        }
        return GuestFiles(files, supplied=self._install.program)

    def command(self, config: Path, path_map: PathMap) -> list[str]:
        given = json.loads(config.read_text())
        dpdk, slots = _with_shard_threads(given), [step["slot"] for step in given["steps"]]
        source = config.with_suffix(".click")
        # After a live edit, a guest restarts with its own package, which may be an older release's.
        self._config = click_config.compile_chain(
            self._file, slots, aliases=source.exists(), shards=given.get("shards", 1)
        )
        return [*self._command(source, dpdk, path_map), f"CONFIG={path_map(config)}"]

    def _command(self, source: Path, dpdk: list[str], path_map: PathMap) -> list[str]:
        source.write_text(self._config.text, encoding="utf-8")
        link = source.with_name(click_package.PACKAGE)
        link.unlink(missing_ok=True)
        link.symlink_to(path_map(click_package.build(self._install)))
        program = ["env", f"CLICKPATH={path_map(source.parent)}", path_map(self._install.program)]
        return [*program, "--dpdk", *dpdk, "--", "--file", path_map(source)]

    def refusal(self, log: str) -> Exception | None:
        errors = []
        for line, said in _COMPLAINT.findall(log):
            message = " ".join(said.split()).replace("While", "while", 1)
            if "warning:" in message:
                continue
            error = self._config.blame(int(line), message)
            if error is None:
                return None  # our own part failed, and the rest may follow from that
            errors.append(str(error))
        return BadInputError("\n".join([*dict.fromkeys(errors)][:ERRORS_SHOWN])) if errors else None


ADAPTER: type[Front] = FastClick
