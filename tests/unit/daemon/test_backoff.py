"""How soon the supervisor starts a program again."""

from appliance.runtime.supervisor import Backoff


def test_restarts_back_off_until_a_program_runs_steadily():
    backoff, now, delays = Backoff(), 0.0, []
    for lifetime in [*[0] * 11, 60]:
        now += lifetime
        backoff.died(now)
        delays.append(backoff.delay)
        backoff.start(now := backoff.due)
    assert delays == [0.1 * 2**n for n in range(9)] + [30, 30, 0.1]
