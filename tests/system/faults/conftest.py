import pytest

import harness


@pytest.fixture(
    scope="module", params=[("builtin", "suricata"), ("fastclick", "snort")], ids="+".join
)
def pairing(request):
    front, engine = request.param
    harness.require(front, engine)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "CHAIN_DEFAULTS", {"front": front, "max_flows": 65536})
        patch.setattr(harness, "INSPECT_DEFAULTS", {"engine": engine})
        yield request.param
