"""The chain file's `cluster` key. It has no effect on a host that is in no cluster."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from appliance.chain.fields import Model
from appliance.chain.ports import Ports

MEMBERS_MAX = 64

Cpus = list[Annotated[int, Field(ge=0, le=1023)]]


class OwnSettings(Model):
    """What one member uses in place of the chain's keys of the same names."""

    ports: Ports | None = Field(default=None, description="This member's ports.")
    cpus: Cpus | None = Field(default=None, description="This member's cores. [] pins nothing.")


class Clustering(Model):
    """`on` and `off` are short for `enabled`."""

    enabled: bool = Field(default=True, description="Whether every member runs the chain.")
    members: dict[str, OwnSettings] = Field(
        default={}, max_length=MEMBERS_MAX, description="By the name of the member."
    )


def _short_form(value: object) -> object:
    if not isinstance(value, str | bool):
        return value
    if str(value).lower() not in ("on", "off", "true", "false", "yes", "no"):
        raise ValueError("write on, off, or `members:` with each member's own ports and cpus")
    return {"enabled": value}


ON_OR_OFF = BeforeValidator(_short_form)
