"""The `tandem` command. Each module here adds its commands to it."""

import gc
import os
import signal
import sys

from appliance.cli import (
    backups,
    capture,
    chains,
    cluster,
    draining,
    engines,
    events,
    flows,
    forwarding,
    hosts,
    lists,
    render,
    rules,
    set_files,
    steps,
    trace,
    web,
)
from appliance.cli.common import tandem
from appliance.core.errors import TandemError
from appliance.host.processes import INTERRUPTS
from tandem_ovs.switch import SwitchError

__all__ = [
    "backups",
    "capture",
    "chains",
    "cluster",
    "draining",
    "engines",
    "events",
    "flows",
    "forwarding",
    "hosts",
    "lists",
    "main",
    "rules",
    "set_files",
    "steps",
    "trace",
    "web",
]

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    # Python would otherwise search its modules and a large set's rules for cycles again and again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Every way of being told to stop unwinds like Ctrl-C, so that nothing is left behind.
    for each in INTERRUPTS:
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, signal.default_int_handler)
    try:
        tandem(prog_name="tandem")
    except TandemError as error:
        render.complain("error", error)
        sys.exit(error.exit_status)
    except SwitchError as error:
        render.complain("error", f"the switch: {error}. `tandem doctor` may show why")
        sys.exit(1)
    except OSError as error:
        render.complain("error", f"{error.filename or 'system'}: {error.strerror or error}")
        sys.exit(1)
    except Exception as error:
        if os.environ.get("TANDEM_DEBUG"):
            raise
        render.complain("error", f"a fault in Tandem: {error!r}. TANDEM_DEBUG=1 shows where")
        sys.exit(1)
