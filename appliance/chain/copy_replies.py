"""A front end's replies about copies of connections: dataplane/lib/chain/copy_requests.h."""

from typing import Annotated

from pydantic import Field

from appliance.chain.steps.hop import Told
from appliance.chain.steps.status import Count

BATCH_BYTES_MAX = 1 << 16

Batch = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/=]*$", max_length=BATCH_BYTES_MAX // 3 * 4 + 4)]
"""In base64. Only a front end reads what is in it."""

_Batches = Annotated[list[Batch], Field(max_length=32)]


class Changes(Told):
    run: Count
    serial: Count
    """One more than in the last such reply."""
    overflows: Count
    more: bool
    batches: _Batches


class Page(Told):
    run: Count
    batches: _Batches
    next: Annotated[list[Count], Field(max_length=32)] | None


class Given(Told):
    run: Count
    refused: bool


REPLIES: dict[str, type[Told]] = {"copies_take": Changes, "copies_page": Page, "copies_give": Given}
