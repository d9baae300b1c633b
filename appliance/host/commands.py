"""Runs one of the host's programs to its end."""

import subprocess

from appliance.core.errors import TandemError


def run(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise TandemError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout
