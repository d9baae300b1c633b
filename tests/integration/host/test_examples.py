"""`tandem check` passes the examples."""

import json

import pytest

from harness import REPOSITORY, tandem


@pytest.mark.parametrize("name", ["demo", "edge"])
def test_the_examples_are_valid(name):
    example = REPOSITORY / f"examples/{name}.yaml"
    warnings = json.loads(tandem("check", example, "--json").stdout)["warnings"]
    # The examples name ports that this host need not have.
    assert [each for each in warnings if not each.startswith("there is no interface ")] == []
