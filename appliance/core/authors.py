"""Whose name goes on a new version of a chain or of a rule set."""

import os
import pwd
from contextlib import suppress
from contextvars import ContextVar

acting_for: ContextVar[str] = ContextVar("acting_for", default="")
"""The user of the web UI whose request this is."""


def current() -> str:
    with suppress(KeyError):  # a user with no name
        return acting_for.get() or os.environ.get("SUDO_USER") or pwd.getpwuid(os.getuid()).pw_name
    return str(os.getuid())
