"""The .click file, and the click step's errors."""

import pytest

from appliance.chain import chainfile
from appliance.chain.steps.click import TEXT_MAX
from appliance.core.errors import BadInputError
from appliance.functions.fronts import click_config
from harness import REPOSITORY

WIRE = "input[0] -> [0]output; input[1] -> [1]output;"


def render(tmp_path, steps, front="fastclick"):
    path = tmp_path / "chain.yaml"
    path.write_text(f"name: test\nfront: {front}\nsteps:\n{steps}")
    return click_config.render(chainfile.load(path))


def block(*lines):
    """A click step whose first line of text is line 6 of the chain file."""
    return "  - click:\n      elements: |\n" + "".join(f"        {line}\n" for line in lines)


def test_each_step_is_an_element_and_inbound_packets_cross_them_in_reverse(tmp_path):
    steps = "  - firewall: {rules: deny tcp to any port 23}\n  - inspect: {rules: starter}\n"
    text = render(tmp_path, steps + block(WIRE))
    assert text[text.index("// Step 1") :].split("\n\n") == [
        "// Step 1: firewall, default allow\n"
        "//   1. deny tcp to any port 23\n"
        "step1 :: TandemStep(STEP 1);",
        "// Step 2: suricata in ips mode; workers: 1\nstep2 :: TandemStep(STEP 2);",
        "// Step 3: your own elements\n"
        "step3 :: TandemClick(STEP 3);\n"
        f"step3_elements :: {{\n    {WIRE}\n}};\n"
        "step3[2, 3] => [0, 1]step3_elements[0, 1] => [2, 3]step3;",
        "// Outbound\nfrom_edges[0]\n    -> [0]flow_id[0]\n"
        "    -> [0]step1[0]\n    -> [0]step2[0]\n    -> [0]step3[0]\n    -> [0]to_edges;",
        "// Inbound\nfrom_edges[1]\n    -> [1]flow_id[1]\n"
        "    -> [1]step3[1]\n    -> [1]step2[1]\n    -> [1]step1[1]\n    -> [1]to_edges;\n",
    ]


def test_a_package_from_before_the_generic_element_is_given_the_names_that_it_knows(tmp_path):
    steps = "  - firewall: {}\n  - limit: {rate: 1mbit}\n  - nat: {to: 192.0.2.1}\n"
    render(tmp_path, steps + block(WIRE))
    text = click_config.compile_chain(chainfile.load(tmp_path / "chain.yaml"), aliases=True).text
    assert [line for line in text.splitlines() if "(STEP" in line] == [
        "step1 :: TandemFirewall(STEP 1);",
        "step2 :: TandemLimit(STEP 2);",
        "step3 :: TandemNAT(STEP 3);",
        "step4 :: TandemClick(STEP 4);",
    ]


def test_a_firewall_rule_stays_in_its_comment(tmp_path):
    text = render(tmp_path, '  - firewall: {rules: "deny tcp\\nto any\\rport 23"}\n')
    assert "//   1. deny tcp to any port 23\n" in text


@pytest.mark.parametrize(
    "line",
    [
        "// }; it's a comment",
        "/* }; ( */",
        """Script(print "}; ) \\" '", print ')', print {);""",
        "InfiniteSource(\\<00 11 /* > */ 22>) -> Discard;",
        "elementclass Two { input -> output || $x | input -> Paint($x) -> output }",
        "Idle -> ( input -> { input -> output } -> output ) -> Discard;",
        "Idle -> IPRewriter(pattern 192.0.2.1 1024-65535# - - 0 0) -> Discard;",
    ],
)
def test_brackets_that_end_nothing_are_accepted(tmp_path, line):
    assert f"    {line}\n" in render(tmp_path, block(WIRE, line))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("}; from_edges[0] -> Discard; x :: {", "this } closes nothing"),
        ("Idle); Foo(", "this ) closes nothing"),
        ("x :: { Idle )", "this ) closes nothing"),
        ("x :: {", "this { is never closed"),
        ("Print(a // )", "this ( is never closed"),
        ("|| input -> output", "|| belongs inside an elementclass"),
        ("...", "... belongs inside an elementclass"),
        ("/* to the end", "this comment does not end"),
        ('Print("a)', "end this quoted string"),
        ("Print('a)", "end this quoted string"),
        ('Print("\\<" ) } ( ">")', "end this quoted string"),
        ("Print(\\<00 )", "write only hexadecimal digits"),
        ("( ~//> ) }", "context arrows are not supported"),
        ('# 1 "elsewhere"', "Click's comments start with //"),
        ("require(library x.click);", "a step cannot require"),
        ("Idle => TandemToEdges;", "TandemToEdges is for Tandem's own use"),
        ("{" * 40, "this is nested over 32 deep"),
    ],
)
def test_text_cannot_leave_its_compound_element(tmp_path, line, message):
    with pytest.raises(BadInputError) as caught:
        render(tmp_path, block("", WIRE, line, "// the end"))
    assert f"chain.yaml:8: steps[0].click.elements: {message}" in str(caught.value)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{}", ":4: steps[0].click: give it either `elements:`"),
        ("{elements: a, file: b}", ":4: steps[0].click: give it either"),
        ("{elements: ''}", ":4: steps[0].click.elements: it needs an input and an output"),
        ('{elements: "a\\n// b\\r}"}', "in line 2 of the text: it holds a control character"),
        ("{file: absent.click}", "absent.click: No such file or directory"),
        ("{file: .}", "it is not a regular file"),
        ("{file: long.click}", "long.click: it may hold at most 1 MiB"),
        ("{file: bad.click}", ":4: steps[0].click.file: bad.click:2: this } closes nothing"),
    ],
)
def test_a_faulty_step_is_named(tmp_path, step, message):
    (tmp_path / "long.click").write_text(" " * (TEXT_MAX + 1))
    (tmp_path / "bad.click").write_bytes(f"{WIRE}\r\n}}".encode("utf-16"))
    with pytest.raises(BadInputError) as caught:
        render(tmp_path, f"  - click: {step}\n")
    assert message in str(caught.value)


def test_the_builtin_front_end_refuses_a_click_step(tmp_path):
    with pytest.raises(BadInputError, match=r":4: steps\[0\].click: .* Set `front: fastclick`"):
        render(tmp_path, block(WIRE), front="builtin")


def test_the_example_compiles():
    text = click_config.render(chainfile.load(REPOSITORY / "examples/click.yaml"))
    assert all(name in text for name in ("CheckIPHeader(", "IPFilter(", "IPRewriter("))
