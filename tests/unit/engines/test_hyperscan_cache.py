"""Which compiled rules are kept."""

import os
import time

from appliance.functions.engines import hyperscan


def test_the_cache_keeps_what_was_used_last(own_state, monkeypatch):
    monkeypatch.setattr(hyperscan, "SIZE_MAX", 25)
    folder = hyperscan.folder("any")
    for name, size, days in (("a", 10, 0), ("b", 10, 1), ("c", 10, 2), ("d", 0, 31)):
        (folder / name).write_bytes(bytes(size))
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    hyperscan.tidy("any")
    assert sorted(each.name for each in folder.iterdir()) == ["a", "b"]
    assert folder.parent.stat().st_mode & 0o077 == 0
    monkeypatch.setattr(hyperscan, "FREE_MIN", 1 << 62)
    assert hyperscan.folder("any") is None
