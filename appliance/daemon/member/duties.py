"""What a member's daemon does besides running etcd.

A duty is a module of this package with `run(member: Context) -> None`. That is called in a thread
of its own, offers its services with `peers.handle` or `peers.answer`, and loops while
`member.wait(seconds)` is true. If it raises, the error is logged and shown in the cluster's status,
and it is called again.

A duty may also have `after_leaving() -> None`, to undo what it has done to the host's chains.
`tandem cluster leave` calls that once the daemon has stopped and the host is no member.
"""

import importlib
from types import ModuleType

OF_EVERY_MEMBER = ("membership", "hearing")
"""These also run on a witness, and on a host that is still joining."""

WITH_CHAINS: tuple[str, ...] = (
    # One to a line.
    "alerts",
    "copying",
    "deploying",
    "health",
    "path",
)


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{name}")
