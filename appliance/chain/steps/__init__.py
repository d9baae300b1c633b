"""The kinds of step. All else that depends on which kinds there are follows from the list here."""

import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, create_model, model_validator

from appliance.chain.fields import Model
from appliance.chain.steps.base import Settings
from appliance.chain.steps.status import StepStatus

_CLASSES = [
    "firewall.Firewall",
    "blocklist.Blocklist",
    "inspect.Inspect",
    "nat.Nat",
    "balance.Balance",
    "mark.Mark",
    "limit.Limit",
    "divert.Divert",
    "mirror.Mirror",
    "record.Record",
    "monitor.Monitor",
    "click.Click",
]
"""Each kind's module, whose name is the kind's, and the class of its settings there."""

KINDS: dict[str, type[Settings]] = {
    found.kind(): found for found in (pkgutil.resolve_name(f"{__name__}.{e}") for e in _CLASSES)
}


class _Step(Model):
    """Exactly one of its fields is set."""

    @model_validator(mode="before")
    @classmethod
    def _one_kind(cls, value: object) -> object:
        if not isinstance(value, dict) or len(value) != 1:
            kinds = " or ".join(f"`{kind}:`" for kind in KINDS)
            raise ValueError(f"a step is one {kinds}, with its settings indented below it")
        return {kind: {} if settings is None else settings for kind, settings in value.items()}

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def settings(self) -> Settings:
        settings: Settings = getattr(self, self.kind)
        return settings


if TYPE_CHECKING:
    Step = _Step
    AnyStepStatus = StepStatus
else:
    _FIELDS: dict[str, Any] = {kind: (settings | None, None) for kind, settings in KINDS.items()}
    Step = create_model("Step", __base__=_Step, __doc__=_Step.__doc__, **_FIELDS)
    """An entry of a chain's `steps`. It has a field for each kind."""

    AnyStepStatus = Annotated[
        reduce(operator.or_, (settings.STATUS for settings in KINDS.values())),
        Field(discriminator="kind"),
    ]
    """The status of a step, as the model of its kind."""
