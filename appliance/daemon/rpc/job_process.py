"""Carries out the request on its standard input: python -m appliance.daemon.rpc.job_process"""

import json
import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from appliance.core import authors, log, progress
from appliance.core.complaints import refusal
from appliance.core.errors import TandemError
from appliance.core.models import to_json
from appliance.daemon.rpc import jobs, operations, registry
from tandem_ovs.switch import SwitchError

__all__ = ["operations"]

_log = logging.getLogger(__name__)


def _say(**changes: object) -> None:
    with suppress(BrokenPipeError):  # a change is finished even if the controller has gone
        print(to_json(changes), flush=True)


def main() -> None:
    log.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = jobs.Request(**json.load(sys.stdin))
    upload = request.upload
    authors.acting_for.set(request.author)
    registry.upload.set(Path(upload) if upload else None)
    progress.listener.set(lambda stage, done, total: _say(stage=stage, done=done, total=total))
    try:
        _say(state="done", result=registry.JOBS[request.operation](**request.arguments))
    except (TandemError, SwitchError, OSError, ValidationError) as error:
        text = str(refusal(error) if isinstance(error, ValidationError) else error)
        text = text.replace(upload, "the upload") if upload else text
        _log.warning("the job %s has failed: %s", request.operation, text)
        _say(state="failed", error=text)
    except Exception as error:
        _log.exception("the job %s has met a fault in Tandem", request.operation)
        _say(state="failed", error=f"a fault in Tandem: {type(error).__name__}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # the controller says that it was interrupted
        main()
