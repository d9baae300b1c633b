"""The limit step, by a capture's own clock. The C tests have the pacing of its queue."""

import pytest

from packets import CLIENT, SECOND, SERVER, START, Flow, Record

FRAME_BYTES, SECONDS = 1000, 2


@pytest.mark.parametrize(
    ("rate", "per", "frames_a_second"), [("800kbit", "flow", 100), ("4mbit", "step", 500)]
)
def test_each_direction_gets_its_rate_and_no_more(replay, front, rate, per, frames_a_second):
    """Two flows each offer 1,000 frames a second both ways."""
    flows, data = [Flow(1), Flow(2)], bytes(FRAME_BYTES - 42)
    offered = [[bytes(flow.udp(end, data)) for flow in flows] for end in (CLIENT, SERVER)]
    records = [
        Record(START * SECOND + millisecond * SECOND // 1000, frame, FRAME_BYTES)
        for millisecond in range(1000 * SECONDS)
        for direction in offered
        for frame in direction
    ]
    limit = {"rate": rate, "per": per, "burst_ms": 100, "queue_ms": 200}
    result = replay(records, {"limit": limit}, front=front)
    allowed = frames_a_second * (0.1 + SECONDS + 0.2)
    for direction in offered:
        passed = [result.frames.count(frame) for frame in direction]
        for count in passed if per == "flow" else [sum(passed)]:
            assert count == pytest.approx(allowed, abs=1)
    assert result.summary["dropped"] == {"rate_limit": len(records) - len(result.frames)}
