"""`tandem check` passes the examples."""

import json

import pytest

from harness import REPOSITORY, tandem


@pytest.mark.parametrize("name", ["demo", "edge"])
def test_the_examples_are_valid(name):
    example = REPOSITORY / f"examples/{name}.yaml"
    assert json.loads(tandem("check", example, "--json").stdout)["warnings"] == []
