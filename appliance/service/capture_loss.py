"""What a smaller rolling capture would delete."""

from contextlib import suppress

from appliance.capture import folders
from appliance.chain.model import Chain


def _stored_bytes(chain: str) -> int:
    total = 0
    for path in folders.folder(chain).glob("*.segment"):
        with suppress(FileNotFoundError):  # it has just rolled out
            total += path.stat().st_size
    return total


def warnings(running: Chain | None, wanted: Chain) -> list[str]:
    """A stopped chain's capture counts too, since its files stay."""
    before = running.capture if running else None
    if not wanted.capture or (before and before.size_mb <= wanted.capture.size_mb):
        return []
    stored_mb, size_mb = _stored_bytes(wanted.name) >> 20, wanted.capture.size_mb
    if stored_mb <= size_mb:
        return []
    return [
        f"The capture holds {stored_mb:,} MB, and its size will be {size_mb:,} MB. This deletes "
        f"about {stored_mb - size_mb:,} MB of the oldest packets, which cannot be brought back."
    ]
