"""Suricata's output for a step's `log`. Each kind is set as in Suricata's sample configuration."""

from collections.abc import Iterable
from typing import Any

from appliance.chain.steps.inspect import LogKind

FILENAME_SETTING = "outputs.1.eve-log.filename"

_LOGGERS: dict[LogKind, list[Any]] = {
    "dns": ["dns"],
    "http": [{"http": {"extended": True}}, "http2"],
    "tls": [{"tls": {"extended": True}}],
    "ssh": ["ssh"],
    "files": [{"files": {"force-magic": False}}],
    "flow": ["flow"],
}


def outputs(kinds: Iterable[LogKind]) -> list[dict[str, Any]]:
    """Those that follow the output of alerts."""
    types = [logger for kind in kinds for logger in _LOGGERS[kind]]
    output = {
        "enabled": True,
        "filetype": "regular",
        "filename": "events.jsonl",
        "types": types,
    }
    return [{"eve-log": output}] if types else []
