"""The status of a pair, in which one member is drained and the other does not answer."""

from appliance.service.cluster_status import ClusterStatus

_CHAIN = {
    "name": "edge",
    "state": "up",
    "traffic": "passes",
    "problems": [],
    "is_clustered": True,
    "deployment": {"state": "behind", "revision": 1, "cluster_revision": 2},
    "packets_in": 9,
    "flows": 2,
    "path": {"state": "out", "reason": "draining", "role": "spread"},
}
_MEMBER = {
    "address": "192.0.2.1",
    "port": 7470,
    "is_witness": False,
    "is_self": False,
    "release": "0.1.0",
    "silent_seconds": None,
    "clock_ahead_seconds": 0,
    "has_quorum": False,
    "is_draining": False,
    "problems": [],
    "chains": [],
}
STATUS = ClusterStatus(
    member="a",
    state="no_quorum",
    voters=2,
    members=[
        _MEMBER | {"name": "a", "state": "up", "is_draining": True, "chains": [_CHAIN]},
        _MEMBER | {"name": "b", "state": "silent", "silent_seconds": 40},
    ],
)
