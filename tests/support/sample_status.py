"""The least that a front end says of its chain."""

FIRST_RELEASE = {
    "packets_in": 9,
    "packets_made": 0,
    "packets_out": 9,
    "in_flight": 0,
    "dropped": {},
    "flows": {"active": 1, "max": 1024, "created": 1, "evicted": 0, "refused": 0},
    "steps": [],
}
