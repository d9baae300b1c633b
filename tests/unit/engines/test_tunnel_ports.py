"""Where a replay looks for tunnels."""

import pytest

from appliance.chain.model import Chain
from appliance.functions.engines import tunnel_ports


@pytest.mark.parametrize(
    ("options", "ports"),
    [
        ({"stream.memcap": "100"}, {}),
        ({"decoder.geneve.ports": "[6082, 7000, !9, 99999]"}, {"geneve": [6082, 7000]}),
        ({"decoder.teredo.ports": "any"}, {"teredo": [0]}),
        ({"vars.GTP_PORTS": "[2153]"}, {"gtp": [2153]}),
    ],
)
def test_tunnels_are_sought_on_the_ports_that_options_name(options, ports):
    chain = {"name": "test", "steps": [{"inspect": {"rules": [], "options": options}}]}
    assert tunnel_ports.of(Chain.model_validate(chain)) == ports
