"""What holds for any rule file, unified2 log and chain file."""

import io
import json
import struct
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from appliance.alerts import unified2
from appliance.chain import chainfile
from appliance.chain.model import Chain
from appliance.core.errors import BadInputError
from appliance.rules import syntax
from harness import REPOSITORY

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


@seeded
@given(rule_files | st.binary(max_size=200))
def test_a_rule_is_one_line_and_reads_back_as_itself(content):
    for rule in syntax.read(content, "f"):
        if not rule.problem:
            assert not {"\n", "\r"} & set(rule.text)
            assert [each.text for each in syntax.read(rule.text.encode(), "f")] == [rule.text]


@seeded
@given(messages, st.integers(1, 2**32 - 1), st.sampled_from(["\n", "\r\n", ""]))
def test_a_message_stays_a_message(message, sid, end):
    escaped = "".join("\\" * (each in '\\";') + each for each in f"<{message}>")
    line = f'alert ip any any -> any any (msg:"{escaped}"; sid:{sid};){end}'
    [rule] = syntax.read(line.encode(), "f")
    assert (rule.problem, rule.message, rule.identity) == ("", f"<{message}>", f"1:{sid}")


def record(kind, body):
    return struct.pack("!II", kind, len(body)) + body


event_records = st.builds(record, st.sampled_from([7, 72, 104, 105]), st.binary(min_size=84))
other_records = st.builds(record, st.sampled_from([2, 110, 7]), st.binary(max_size=50))
logs = st.lists(event_records | other_records, max_size=8).map(b"".join)


@seeded
@given(logs | st.binary(max_size=200))
def test_any_unified2_gives_alerts_that_the_store_can_read(log):
    for event in unified2.events(io.BytesIO(log)):
        if alert := unified2.to_eve(event, {}):
            assert datetime.fromisoformat(json.loads(json.dumps(alert))["timestamp"]).tzinfo


@seeded
@given(logs, st.integers(0, 800))
def test_a_log_that_is_read_as_it_grows_gives_each_event_once(log, cut):
    first = io.BytesIO(log[:cut])
    early = [each.start for each in unified2.events(first)]
    (rest := io.BytesIO(log)).seek(first.tell())
    late = [each.start for each in unified2.events(rest)]
    assert early + late == [each.start for each in unified2.events(io.BytesIO(log))]


def load_or_refuse(content):
    with suppress(BadInputError):
        chain = chainfile.load(Path("chain"), content).chain
        saved = yaml.safe_dump(chain.model_dump(mode="json", exclude_unset=True))
        try:
            assert chainfile.load(Path("chain"), saved.encode()).chain == chain
        except BadInputError as error:
            raise AssertionError(saved) from error


@seeded
@given(st.sampled_from(EXAMPLES), st.data())
def test_a_mistyped_chain_file_is_refused_or_survives_saving(example, data):
    at = data.draw(st.integers(0, len(example)))
    typed = data.draw(st.text(" \t\n:-[]{},&*!|>'\"%@?0a./\0é", max_size=4)).encode()
    load_or_refuse(example[:at] + typed + example[at + data.draw(st.integers(0, 5)) :])


SCHEMA = Chain.model_json_schema()["$defs"]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("1./:a -", max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@seeded
@given(st.sampled_from(EXAMPLES), st.data())
def test_any_value_in_any_step_is_refused_or_survives_saving(example, data):
    document = yaml.safe_load(example)
    [(kind, step)] = data.draw(st.sampled_from(document["steps"])).items()
    key = data.draw(st.sampled_from(sorted(SCHEMA[kind.title()]["properties"])))
    step[key] = data.draw(values)
    load_or_refuse(yaml.safe_dump(document).encode())
