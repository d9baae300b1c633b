"""One run of a chain's front end, as the source of copies and their destination."""

import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from pydantic import ValidationError

from appliance.chain.copy_replies import BATCH_BYTES_MAX, Changes, Given, Page
from appliance.chain.plan import FRONT
from appliance.chain.steps.hop import Told
from appliance.core.errors import TandemError
from appliance.runtime.instance import ANSWER_SECONDS, Instance

GUEST_POLL_SECONDS = {"kvm": 0.02, "tcg": 0.2}
"""A guest's one line to the host cannot be kept waiting for news."""

_Reply = TypeVar("_Reply", bound=Told)


class FrontError(TandemError):
    """The front end has not answered."""


class EarlierReleaseError(FrontError):
    """It does not know these requests."""


def _joined(batches: Iterable[str]) -> Iterator[bytes]:
    """Two batches in a row are one."""
    whole = b""
    for batch in map(b64decode, batches):
        if whole and len(whole) + len(batch) > BATCH_BYTES_MAX:
            yield whole
            whole = b""
        whole += batch
    if whole:
        yield whole


class Front:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._processes = instance.processes(FRONT)
        self._run: int | None = None
        self._is_replaced = False

    def is_alive(self) -> bool:
        """False for good once it has ended. Its successor knows nothing that it knew."""
        alive = [each.alive() for each in self._processes]
        return bool(alive) and all(alive) and not self._is_replaced

    def _ask(self, shape: type[_Reply], command: str, **arguments: Any) -> _Reply:
        seconds = ANSWER_SECONDS[self._instance.record.accelerator]
        said = self._instance.request(FRONT, {"command": command, **arguments}, seconds, [])
        if said == {"error": "unknown request"}:
            raise EarlierReleaseError("its front end is of an earlier release")
        try:
            reply = shape.model_validate(said)
        except ValidationError:
            raise FrontError("its front end does not answer") from None
        run = said["run"] if said else None
        self._is_replaced |= self._run not in (None, run)
        self._run = run
        if self._is_replaced:
            raise FrontError("its front end has been started again")
        return reply

    def take(self, peers: int) -> Changes:
        return self._ask(Changes, "copies_take", peers=peers)

    def page(self, cursors: list[int]) -> Page:
        page = self._ask(Page, "copies_page", cursors=cursors)
        if page.next is not None and sum(page.next) <= sum(cursors):
            raise FrontError("its front end's full copy comes to no end")
        return page

    def give(self, batches: list[str]) -> None:
        """Raises ValueError for batches that it cannot read."""
        for batch in _joined(batches):
            if self._ask(Given, "copies_give", batch=b64encode(batch).decode()).refused:
                raise ValueError("the front end cannot read a batch")

    def wait_for_news(self, seconds: float) -> None:
        """It may return sooner."""
        if pause := GUEST_POLL_SECONDS.get(self._instance.record.accelerator):
            time.sleep(pause)
        else:
            self._instance.request(FRONT, {"command": "copies_wait"}, seconds, [])
