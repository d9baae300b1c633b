"""An engine or a front end is named only in its adapter, and in appliance/supported.py."""

import re
from pathlib import Path
from typing import get_args

import pytest

import appliance
from appliance import supported
from appliance.functions.engines import ENGINES, UPDATERS
from appliance.functions.fronts import FRONTS

TOP = Path(appliance.__file__).parents[1]
NAMES = {*supported.ENGINES, *supported.FRONTS} - {"builtin"}  # which is an everyday word
HOMES = (
    "appliance/supported.py",
    "appliance/functions/fronts/",
    *(f"appliance/functions/engines/{name}/" for name in supported.ENGINES),
)
EXEMPT_FILES = {
    "appliance/bench/": "a benchmark names the peers that it compares",
    "appliance/cli/engines.py": "the commands `suricata` and `snort-hooks`",
    "appliance/rules/tuning_files/": "other tools' files and their vendors' names, for any engine",
    "appliance/rules/stubs.py": "a kind of published rule that every engine must be kept from",
}
EXEMPT_WORDS = {
    "suricata-update": "a tool whose lists can be imported for any engine",
    "SURICATA_UPDATE": "the same",
    "snort-community": "a feed's name, in the help",
    "Snort event": "what readers of unified2 call an unknown rule. Guests lack the adapters",
    "`front: fastclick`": "the help of the step that needs it",
}


def sources():
    for package in ("appliance", "webui", "ovs", "vm-images/guest"):
        for path in (TOP / package).rglob("*.py"):
            yield str(path.relative_to(TOP)), path.read_text()


def test_no_other_module_names_one():
    exempt = re.compile("|".join(map(re.escape, EXEMPT_WORDS)))
    found = [
        f"{path}:{number}: {line.strip()}"
        for path, text in sources()
        if not path.startswith((*HOMES, *EXEMPT_FILES))
        for number, line in enumerate([path, *text.splitlines()])
        if any(name in exempt.sub("", line).lower() for name in NAMES)
    ]
    assert found == [], "have its adapter declare what is needed here, or else supported.py"


@pytest.mark.parametrize("engine", supported.ENGINES)
def test_no_adapter_imports_another(engine):
    importers = [path for path, text in sources() if f"functions.engines.{engine}" in text]
    own = f"appliance/functions/engines/{engine}/"
    assert [path for path in importers if not path.startswith((own, *EXEMPT_FILES))] == []


def test_every_exemption_is_needed():
    others = [text for path, text in sources() if not path.startswith((*HOMES, *EXEMPT_FILES))]
    assert [word for word in EXEMPT_WORDS if not any(word in text for text in others)] == []
    assert [path for path in EXEMPT_FILES if not (TOP / path).exists()] == []


def test_the_list_agrees_with_itself_and_with_the_adapters():
    assert list(get_args(supported.EngineName)) == list(ENGINES)
    assert list(get_args(supported.FrontName)) == list(FRONTS)
    assert tuple(UPDATERS) == supported.BUNDLED_ENGINES
