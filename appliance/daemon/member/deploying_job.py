"""Starts, changes or stops a chain for the member's daemon, which says how on standard input.

It is a process of its own, so that reading many rules never holds up the daemon's other duties.
"""

import json
import logging
import signal
import subprocess
import sys
from typing import Any

from appliance.cluster import peers
from appliance.core import authors, log
from appliance.core.errors import TandemError
from appliance.core.models import to_json
from appliance.service import rollout
from appliance.service.change.apply import FAILURES
from appliance.service.cluster_changes import answering, chains, here
from appliance.service.cluster_changes.calls import Call
from appliance.sets.updating import fail_if

_log = logging.getLogger(__name__)


def run(task: str, argument: object) -> peers.Message:
    """Called in the daemon. Raises the job's error."""
    command = [sys.executable, "-P", "-m", __name__]
    request = to_json({"task": task, "argument": argument}).encode()
    done = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=False)
    try:
        return peers.accepted(json.loads(done.stdout))
    except ValueError:
        raise TandemError("the change was interrupted", "See the member's log") from None


def _carry_out(task: str, argument: Any) -> object:
    match task:
        case "call":
            call = Call.model_validate(argument)
            authors.acting_for.set(call.chain.author if call.chain else "")
            return answering.to(call)
        case "catch_up":
            here.catch_up(argument)
        case "publish":
            chains.publish(argument)
        case "pass_on_feed":
            fail_if(rollout.catch_up_own_chains(argument).failed)
    return {}


def main() -> None:
    log.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        reply = _carry_out(**json.load(sys.stdin))
    except FAILURES as error:
        reply = peers.refusal(error if isinstance(error, TandemError) else TandemError(str(error)))
    except Exception as error:
        _log.exception("a change has met a fault in Tandem")
        reply = peers.refusal(TandemError(f"a fault in Tandem: {error!r}"))
    print(to_json(reply))


if __name__ == "__main__":
    main()
