"""Sets `logging` up for a daemon. Modules log through `logging.getLogger(__name__)`."""

import logging
import os

from appliance.core.text import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def start() -> None:
    """To standard error. The journal adds the time by itself."""
    time = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"{time}%(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.raiseExceptions = False  # a full disk must not stop a daemon


class Recurring:
    """Logs the failure of a task that is tried again and again, each time that the cause is new."""

    def __init__(self, logger: logging.Logger, task: str) -> None:
        self._logger = logger
        self._task = task
        self._cause: str | None = None

    def failed(self, error: Exception) -> None:
        if str(error) != self._cause:
            self._cause = str(error)
            self._logger.error("%s: %s", self._task, error)

    def succeeded(self) -> None:
        self._cause = None
