"""The order in which apply() works, and what it leaves when a part of that fails."""

import pytest

from appliance.chain.deployment import Deployment
from appliance.core.errors import BadInputError, TandemError
from appliance.service.change.apply import NeedsRestartError, Options, apply
from appliance.service.change.diff import Effect, Obstacle

OLD = Deployment(text="name: edge\nsteps: [inspect: {rules: [mine]}]", sets={"mine": 1})
EDITED = OLD.with_set("mine", 2)
RESIZED = OLD.model_copy(update={"text": f"{OLD.text}\nmax_flows: 2048"})
RESTARTS = Options(may_restart=True)


class Chain:
    """Notes what is asked of it. Each of `faults` is raised by one call of that name."""

    def __init__(self, running, **faults):
        self.running, self.unfinished, self.remembered = running, False, None
        self.calls, self.faults = [], faults

    def _call(self, name):
        self.calls.append(name)
        if self.faults.get(name):
            raise self.faults[name].pop(0)

    def check(self, wanted, change):
        self._call("check")
        return wanted

    def start(self, wanted):
        self._call("start")
        self.running = wanted

    def stop(self):
        self._call("stop")
        self.running = None

    def update(self, wanted):
        self.unfinished = True
        self._call("update")
        self.running, self.unfinished = wanted, False

    def settle(self):
        self._call("settle")
        self.unfinished = False

    def remember(self, deployment):
        self.remembered = deployment


@pytest.mark.parametrize(
    ("running", "wanted", "effect", "calls"),
    [
        (None, OLD, Effect.START, ["check", "start"]),
        (OLD, EDITED, Effect.LIVE, ["check", "update"]),
        (OLD, RESIZED, Effect.RESTART, ["check", "stop", "start"]),
    ],
)
def test_a_change_that_works(running, wanted, effect, calls):
    chain = Chain(running)
    assert apply(chain, wanted, RESTARTS).effect == effect
    assert (chain.calls, chain.running, chain.remembered) == (calls, wanted, wanted)


def test_an_unchanged_chain_reloads_only_when_that_is_asked_for():
    assert apply(Chain(OLD), OLD, Options()).effect == Effect.NONE
    assert apply(Chain(OLD), OLD, Options(reloads_anyway=True)).reloaded == [0]


@pytest.mark.parametrize("wanted", [EDITED, RESIZED])
def test_what_a_check_refuses_touches_nothing(wanted):
    chain = Chain(OLD, check=[BadInputError("no such port")])
    with pytest.raises(BadInputError, match=r"^no such port$"):
        apply(chain, wanted, RESTARTS)
    assert (chain.calls, chain.running, chain.remembered) == (["check"], OLD, None)


def test_a_restart_must_be_allowed():
    chain = Chain(OLD)
    with pytest.raises(NeedsRestartError, match=":3: max_flows: only a restart can change this"):
        apply(chain, RESIZED, Options())
    assert chain.calls == []


@pytest.mark.parametrize("fault", [TandemError("it hangs"), OSError("full"), KeyboardInterrupt()])
@pytest.mark.parametrize(("wanted", "phase"), [(EDITED, "update"), (RESIZED, "start")])
def test_a_change_that_fails_is_undone(wanted, phase, fault):
    chain = Chain(OLD, **{phase: [fault]})
    with pytest.raises((TandemError, OSError, KeyboardInterrupt)) as raised:
        apply(chain, wanted, RESTARTS)
    assert (chain.running, chain.unfinished, chain.remembered) == (OLD, False, None)
    assert str(raised.value).startswith(str(fault))
    assert ("stop" in chain.calls) == (phase == "start")
    is_told = phase == "start" and not isinstance(fault, KeyboardInterrupt)
    assert ("started again as it was" in str(raised.value)) == is_told


def test_both_causes_are_given_if_going_back_fails_too():
    chain = Chain(OLD, start=[TandemError("first"), TandemError("second")])
    with pytest.raises(TandemError, match=r"^first\nGoing back has failed too: second$"):
        apply(chain, RESIZED, RESTARTS)
    assert (chain.running, chain.remembered) == (None, None)


def test_a_first_start_that_fails_is_not_remembered():
    chain = Chain(None, start=[TandemError("no memory")])
    with pytest.raises(TandemError, match=r"^no memory$"):
        apply(chain, OLD, RESTARTS)
    assert (chain.calls, chain.remembered) == (["check", "start"], None)


def test_an_edit_that_the_front_end_refuses_becomes_a_restart_only_if_allowed():
    def refusing():
        return Chain(OLD, update=[NeedsRestartError(EDITED, Obstacle(("steps",), "no room"))])

    assert apply(chain := refusing(), EDITED, RESTARTS).effect == Effect.RESTART
    assert (chain.calls[2:], chain.running) == (["settle", "check", "stop", "start"], EDITED)
    with pytest.raises(NeedsRestartError, match="no room"):
        apply(chain := refusing(), EDITED, Options())
    assert ("stop" in chain.calls, chain.running, chain.unfinished) == (False, OLD, False)


def test_what_a_killed_command_left_is_settled_first():
    chain = Chain(OLD)
    chain.unfinished = True
    apply(chain, EDITED, Options())
    assert chain.calls == ["settle", "check", "update"]
