"""Carries out the request on its standard input: python -m appliance.daemon.rpc.job_process"""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from appliance.core.errors import TandemError
from appliance.core.models import to_json
from appliance.daemon.rpc import operations, registry
from appliance.rules import sets
from tandem_ovs.switch import SwitchError

__all__ = ["operations"]


def _say(**facts: object) -> None:
    with suppress(OSError):  # a change is finished even if the controller has gone
        print(to_json(facts), flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = json.load(sys.stdin)
    upload = request["upload"]
    sets.author.set(request["author"])
    registry.upload.set(upload and Path(upload))
    registry.progress.set(lambda stage, done, total: _say(stage=stage, done=done, total=total))
    try:
        _say(state="done", result=registry.JOBS[request["operation"]](**request["arguments"]))
    except (TandemError, SwitchError, OSError, ValidationError) as error:
        text = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        _say(state="failed", error=text.replace(upload, "the upload") if upload else text)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
