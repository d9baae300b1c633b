"""Every test in this folder runs over every front end, engine and link that is present."""

from typing import NamedTuple

import pytest

import harness


class Pairing(NamedTuple):
    front: str
    engine: str
    link: str = "vhost-user"

    @property
    def bypass(self):
        """The rule option that has the engine bypass a TCP flow."""
        return (
            "bypass;" if self.engine == "suricata" else "stream_reassemble:disable,both,fastpath;"
        )


PAIRINGS = [
    Pairing("builtin", "suricata"),
    Pairing("builtin", "snort"),
    Pairing("fastclick", "suricata"),
    Pairing("fastclick", "snort"),
    pytest.param(Pairing("builtin", "suricata", "ring"), marks=pytest.mark.alone),
    pytest.param(Pairing("fastclick", "snort", "ring"), marks=pytest.mark.alone),
]


@pytest.fixture(scope="module", autouse=True, params=PAIRINGS, ids="+".join)
def pairing(request):
    front, engine, link = request.param
    harness.require(front, engine)
    with pytest.MonkeyPatch.context() as patch, harness.hugepages(link == "ring"):
        patch.setattr(harness, "CHAIN_DEFAULTS", {"front": front})
        patch.setattr(harness, "INSPECT_DEFAULTS", {"engine": engine, "link": link})
        yield request.param
