"""Finds the chain to trace, and talks to its front end."""

import json
from typing import Any, TypeVar

from pydantic import ValidationError

from appliance.chain.plan import FRONT
from appliance.chain.steps.hop import Told
from appliance.chain.trace_replies import LEASE_SECONDS, Refusal
from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.runtime import counters
from appliance.runtime.instance import ANSWER_SECONDS, Instance, running

REQUEST_MAX = 1024
"""As in dataplane/lib/base/control.c."""

_Reply = TypeVar("_Reply", bound=Told)


def find(name: str | None) -> Instance:
    """The named chain, or the only one."""
    found = running(name)
    if not found:
        raise BadInputError("no chain is up. Start one with `tandem up CHAIN`")
    if len(found) > 1:
        names = ", ".join(each.record.name for each in found)
        raise BadInputError(f"several chains are up. Name one of them first: {names}")
    return found[0]


def find_settled(name: str | None) -> Instance:
    """The same, if its record has the steps that it runs."""
    instance = find(name)
    if not instance.record.ready or instance.record.unfinished:
        raise ConflictError(f"{instance.record.name} is being started or changed. Try again")
    return instance


def ask(instance: Instance, shape: type[_Reply], command: str, **arguments: Any) -> _Reply:
    request, name = {"command": command, **arguments}, instance.record.name
    if len(json.dumps(request)) > REQUEST_MAX:
        raise BadInputError(
            "the pattern has too many addresses and ports, counting those of `home` and "
            "`external`. Use fewer, or wider ranges"
        )
    reply = instance.request(FRONT, request, ANSWER_SECONDS[instance.record.accelerator], [])
    try:
        return shape.model_validate(reply)
    except ValidationError:
        if counters.front_status(instance) is None:
            problem = "does not answer. See `tandem status`"
        else:
            rebuild = "run `tandem images build`, " if instance.record.runtime == "vm" else ""
            problem = (
                "gives no trace. If an earlier release started the chain, "
                f"{rebuild}take it down, and bring it up again"
            )
        raise TandemError(f"the front end of {name} {problem}") from None


def check(instance: Instance, refused: Refusal | None) -> None:
    name = instance.record.name
    if refused == "busy":
        raise ConflictError(
            f"{name} is being traced already, and can have only one trace at a time. Try again "
            f"when that has ended. If its client has gone, it ends within {LEASE_SECONDS} s"
        )
    if refused == "memory":
        raise TandemError(f"the front end of {name} has no memory for a trace. Try again")
    if refused:
        raise TandemError(f"the front end of {name} refused the request as invalid")
