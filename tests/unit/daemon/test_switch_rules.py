"""The rules that are kept for a switch that starts again."""

import resource

import pytest

from appliance.runtime.instance import Instance, Record
from tandem_ovs.steering import Wire


def test_a_change_that_cannot_be_written_leaves_the_old_rules_whole(tmp_path, monkeypatch):
    switch = Instance(tmp_path, Record.model_construct(name="test", layout=[])).switch
    switch.folder.mkdir()
    sent = []
    monkeypatch.setattr(switch, "_run", lambda *command, stdin: sent.append(stdin) or "")
    numbers = {"a": 1, "b": 2, "c": 3}
    switch.steer([Wire("a", "b")], numbers)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            switch.steer([Wire("a", "c")], numbers)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    switch.restore_rules()
    assert (
        list(filter(None, sent)) == ["in_port=1,actions=output:2\nin_port=2,actions=output:1"] * 2
    )
