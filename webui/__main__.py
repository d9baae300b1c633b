"""python -m webui SETTINGS: serves on a socket that `tandem serve` has opened."""

import json
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.config import Chdir

from appliance import accounts
from appliance.alerts import store
from appliance.cluster import identity
from appliance.core import database, log
from appliance.core.errors import TandemError
from appliance.forwarding import first_release, to_file
from appliance.forwarding import store as forwarding_store
from appliance.host import web_user
from webui.app import create_app

THREADS = 16


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: Flask, options: dict[str, Any]) -> None:
        self._app, self._options = app, options
        # It was noted at import, and is checked before any option can replace it. The web UI's
        # user may have no way to the folder in which `tandem serve` was typed.
        Chdir.default = "/"
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:
                self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._app


def _announce(url: str) -> None:
    if not accounts.users():
        accounts.add("admin", "admin")
    users = accounts.users()
    print(f"The web UI is at {url}", flush=True)
    if not any(each.has_password for each in users):
        name = next((each for each in users if each.role == "admin"), users[0]).name
        link = accounts.issue("link", name, accounts.LINK_SECONDS)
        print(f"Log in once, within an hour, at {url}/login#{link}", flush=True)


def _prepare_for_a_full_disk(_worker: object) -> None:
    database.keep_open(accounts.path(), "accounts", reserve=True)
    database.keep_open(store.path(), "alerts")
    database.keep_open(forwarding_store.path(), "forwarding", reserve=True)


def main(settings: dict[str, Any]) -> None:
    log.start()
    # At INFO the rate limiter logs the name that was tried, which may be a misplaced password.
    logging.getLogger().setLevel(logging.WARNING)
    pem = settings["pem"]
    readable = [Path(__file__).parent, to_file.folder(), identity.public_folder()]
    web_user.enter(*readable, *([Path(pem).parent] if pem else []))
    with suppress(TandemError):  # the forwarder says why, and tries again
        first_release.adopt()
    app = create_app(secure=bool(pem))
    _announce(settings["url"])
    options = {
        "bind": f"fd://{settings['socket']}",
        # One process, since it keeps the rate limits.
        "workers": 1,
        "post_worker_init": _prepare_for_a_full_disk,
        "worker_class": "gthread",
        "threads": THREADS,
        "user": os.geteuid(),
        "group": os.getegid(),
        "graceful_timeout": 2,
        "loglevel": "warning",
        "forwarded_allow_ips": "",
        "control_socket_disable": True,
    }
    _Server(app, options | ({"certfile": pem, "keyfile": pem} if pem else {})).run()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
