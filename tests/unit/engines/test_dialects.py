"""Telling another engine's rule set from one's own with a few stray rules."""

import pytest

from appliance.bench import workloads
from appliance.functions.engines import dialects
from appliance.functions.engines.snort import dialect
from appliance.rules import syntax

PLAIN = 'alert tcp any any -> any any (content:"a"; sid:%d;)'
SURICATA = 'alert http any any -> any any (http.uri; content:"a"; sid:%d;)'
SNORT = 'alert tcp any any -> any 80 (content:"a"; http_uri; sid:%d;)'
SNORT_3 = 'alert tcp any any -> any 80 (http_uri; content:"a",nocase; sid:%d;)'


def rules(counts):
    forms = [form for form, count in counts.items() for _ in range(count)]
    return [syntax.parse(form % line, "f", line) for line, form in enumerate(forms, 1)]


def test_the_message_gives_the_count_the_first_rule_and_the_cure():
    found = dialects.mismatch(rules({PLAIN: 400, SURICATA: 1600}), "snort")
    assert found == dialects.Mismatch(
        "1,600 of these 2,000 rules are written for Suricata, and the engine is Snort 2.9. The "
        "first is f:401. Use the edition of these rules for Snort 2.9, or `engine: suricata`",
        loses_most=True,
    )


@pytest.mark.parametrize(
    ("engine", "counts", "words", "loses_most"),
    [
        ("suricata", {PLAIN: 60, SNORT: 40}, "in the manner of Snort 2.9", False),
        ("suricata", {SNORT_3: 100}, "Tandem has no Snort 3", True),
        ("snort", {SNORT_3: 100}, "Tandem has no Snort 3", True),
        ("snort", {PLAIN: 60, SURICATA: 40}, "in the manner of Suricata", False),
    ],
)
def test_another_engines_set(engine, counts, words, loses_most):
    found = dialects.mismatch(rules(counts), engine)
    assert (words in found.text, found.loses_most) == (True, loses_most)


@pytest.mark.parametrize(
    ("engine", "counts"),
    [
        ("snort", {SURICATA: dialects.SET_MIN - 1}),
        ("snort", {PLAIN: 900, SURICATA: 100}),
        ("snort", {SNORT: 60, SURICATA: 40}),
        ("suricata", {SURICATA: 60, SNORT: 40}),
        ("suricata", {PLAIN: 1000}),
        ("suricata", {}),
    ],
)
def test_ones_own_set_with_some_foreign_rules(engine, counts):
    assert dialects.mismatch(rules(counts), engine) is None


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [
        ("et-suricata-2024-04", "suricata", "snort"),
        ("et-snort-2020-03", "snort", "suricata"),
        ("snort-community", "snort", "suricata"),
    ],
)
def test_published_sets(corpus, name, own, other):
    enabled = workloads.rule_set(corpus / f"rules/{name}.tar.gz").enabled()
    assert dialects.mismatch(enabled, own) is None
    assert f"`engine: {own}`" in dialects.mismatch(enabled, other).text


@pytest.mark.parametrize("keyword", ["startswith", "endswith", "http.uri", "bsize:1"])
def test_a_keyword_gives_a_rule_away(keyword):
    rule = syntax.parse(f'alert tcp any any -> any any (content:"a"; {keyword}; sid:1;)', "f", 1)
    assert dialects.foreign(rule, dialect.OWN) == "Suricata"
