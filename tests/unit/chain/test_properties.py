"""What holds for any rule file, unified2 log and chain file.

A reader may refuse made-up input, so each test also asks that enough of it is accepted.
"""

import io
import json
from collections import Counter
from copy import deepcopy
from datetime import datetime
from itertools import accumulate
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from appliance.alerts import unified2
from appliance.chain import chainfile
from appliance.chain.model import Chain
from appliance.core import text
from appliance.core.errors import BadInputError
from appliance.rules import syntax
from harness import REPOSITORY
from unified2_logs import record

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
EXAMPLES = [each.read_bytes() for each in sorted(REPOSITORY.glob("examples/*.yaml"))]

RULE_PARTS = [
    *("alert tcp any any -> any any (", "drop ip [1.2.3.4,!$A] 1: <> any any (", "suppress "),
    *('msg:"', "content:", "pcre:", "sid:1", "rev:", "flowbits:", "a", "é", "\u201c", "\u2192"),
    *' \t\n\r;:()"\\#|!',
]
rule_files = st.lists(st.sampled_from(RULE_PARTS), max_size=40).map(lambda p: "".join(p).encode())
messages = st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1, max_size=30)


def outcomes(attempt, *strategies):
    """Counts what `attempt` returns for each of the seeded examples."""
    counts = Counter()

    @seeded
    @given(st.tuples(*strategies))
    def run(example):
        counts[attempt(*example)] += 1

    run()
    return counts


def test_a_rule_is_one_line_and_reads_back_as_itself():
    def is_accepted(content):
        try:
            content = text.normalise(content)
        except ValueError:
            return False
        accepted = [rule for rule in syntax.read(content, "f") if not rule.problem]
        for rule in accepted:
            assert not {"\n", "\r"} & set(rule.text)
            assert [each.text for each in syntax.read(rule.text.encode(), "f")] == [rule.text]
        return bool(accepted)

    closed = rule_files.map(lambda body: b"alert ip any any -> any any (%b)" % body)
    counts = outcomes(is_accepted, closed | rule_files | st.binary(max_size=200))
    assert min(counts[True], counts[False]) >= 10, counts


@seeded
@given(messages, st.integers(1, 2**32 - 1), st.sampled_from(["\n", "\r\n", ""]))
def test_a_message_stays_a_message(message, sid, end):
    escaped = "".join("\\" * (each in '\\";') + each for each in f"<{message}>")
    line = f'alert ip any any -> any any (msg:"{escaped}"; sid:{sid};){end}'
    [rule] = syntax.read(line.encode(), "f")
    assert (rule.problem, rule.message, rule.identity) == ("", f"<{message}>", f"1:{sid}")


EVENT_BYTES = 84
event_records = st.builds(
    record, st.sampled_from([7, 72, 104, 105]), st.binary(min_size=EVENT_BYTES)
)
other_records = st.builds(record, st.sampled_from([2, 110, 7]), st.binary(max_size=50))
records = st.lists(event_records | other_records, max_size=8)
logs = records.map(b"".join)


def test_any_unified2_gives_alerts_that_the_store_can_read():
    def has_alerts(log):
        found = (unified2.to_eve(event, {}) for event in unified2.events(io.BytesIO(log)))
        alerts = list(filter(None, found))
        for alert in alerts:
            assert datetime.fromisoformat(json.loads(json.dumps(alert))["timestamp"]).tzinfo
        return bool(alerts)

    counts = outcomes(has_alerts, logs | st.binary(max_size=200))
    assert min(counts[True], counts[False]) >= 10, counts


@seeded
@given(records, st.integers(0, 800))
def test_a_log_that_is_read_as_it_grows_gives_each_event_once(written, cut):
    log = b"".join(written)
    starts = accumulate(map(len, written), initial=0)
    expected = [at for at, each in zip(starts, written, strict=False) if len(each) > EVENT_BYTES]
    first = io.BytesIO(log[:cut])
    early = [each.start for each in unified2.events(first)]
    (rest := io.BytesIO(log)).seek(first.tell())
    late = [each.start for each in unified2.events(rest)]
    assert early + late == [each.start for each in unified2.events(io.BytesIO(log))] == expected


def load(content):
    return chainfile.load(Path("chain"), content).chain


def survives_saving(content):
    """False if it is refused from the start."""
    try:
        chain = load(content)
    except BadInputError:
        return False
    assert load(yaml.safe_dump(chain.model_dump(mode="json", exclude_unset=True)).encode()) == chain
    return True


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_survives_saving(example):
    assert survives_saving(example)


def test_a_mistyped_chain_file_is_refused_or_survives_saving():
    def mistype(example, data):
        at = data.draw(st.integers(0, len(example)))
        typed = data.draw(st.text(" \t\n:-[]{},&*!|>'\"%@?0a./\0é", max_size=4)).encode()
        return survives_saving(example[:at] + typed + example[at + data.draw(st.integers(0, 5)) :])

    counts = outcomes(mistype, st.sampled_from(EXAMPLES), st.data())
    assert min(counts[True], counts[False]) >= 20, counts


SCHEMA = Chain.model_json_schema()["$defs"]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1./:a -", max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
DOCUMENTS = [yaml.safe_load(example) for example in EXAMPLES]


def test_any_value_in_any_step_is_refused_or_survives_saving():
    def set_a_key(example, data):
        document = deepcopy(example)
        [(kind, step)] = data.draw(st.sampled_from(document["steps"])).items()
        key = data.draw(st.sampled_from(sorted(SCHEMA[kind.title()]["properties"])))
        step[key] = data.draw(values)
        return survives_saving(yaml.safe_dump(document).encode())

    counts = outcomes(set_a_key, st.sampled_from(DOCUMENTS), st.data())
    assert min(counts[True], counts[False]) >= 3, counts


@settings(seeded, max_examples=100)
@given(
    st.integers(-1, 66) | st.sampled_from([0, 1, 64, 65]),
    st.integers(-2, 10_002) | st.sampled_from([-1, 0, 10_000, 10_001]),
)
def test_a_number_is_kept_if_it_is_in_its_range_and_refused_if_not(workers, queue_ms):
    steps = [
        {"inspect": {"rules": [], "workers": workers}},
        {"limit": {"rate": "1mbit", "queue_ms": queue_ms}},
    ]
    content = json.dumps({"name": "a", "steps": steps}).encode()
    fits = 1 <= workers <= 64 and 0 <= queue_ms <= 10_000
    assert survives_saving(content) == fits
    if fits:
        inspect, limit = (step.settings for step in load(content).steps)
        assert (inspect.workers, limit.queue_ms) == (workers, queue_ms)
