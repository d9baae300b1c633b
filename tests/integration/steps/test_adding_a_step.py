"""The example of docs/internals/adding-a-step.md, in a copy of the tree with no other change."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY

BUILT = REPOSITORY / "build/native"
LIST = "appliance/chain/steps/__init__.py"
TEST = "tests/integration/steps/test_cap.py"
PROGRAMS = {"builtin": "tandem-front", "fastclick": "fastclick/libtandem-bridge.so"}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def python(tree, *arguments):
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment["PYTHONPATH"] = str(tree)
    return run(tree / "venv/bin/python", *arguments, cwd=tree, env=environment)


def add_example(tree):
    guide = (REPOSITORY / "docs/internals/adding-a-step.md").read_text()
    pieces = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL))
    listing = (tree / LIST).read_text()
    pieces[LIST] = listing.replace("\n]\n", f"\n{pieces[LIST]}]\n", 1)
    assert len(pieces) == 4
    for name, text in pieces.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)


def copy_environment(venv):
    """Tandem finds its programs in its virtual environment. These are links to the real ones."""
    prefix = Path(sys.prefix)
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").symlink_to(sys.executable)
    for name in ("pyvenv.cfg", "lib", "share"):
        (venv / name).symlink_to(prefix / name)
    run("cp", "--recursive", "--symbolic-link", "--no-dereference", prefix / "libexec", venv)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    for name in ("appliance", "dataplane", "tests/support"):
        shutil.copytree(REPOSITORY / name, tree / name)
    for name in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(REPOSITORY / name, tree / name)
    copy_environment(tree / "venv")
    add_example(tree)
    return tree


@pytest.fixture(scope="module")
def compiled(tree):
    """The step's object file, which the tree's own build has to find and make."""
    options = json.loads((BUILT / "meson-info/intro-buildoptions.json").read_text())
    sources = [f"-D{each['name']}={each['value']}" for each in options if "_source" in each["name"]]
    run("meson", "setup", *sources, tree / "build", tree / "dataplane")
    commands = json.loads((tree / "build/compile_commands.json").read_text())
    [target] = [each["output"] for each in commands if each["file"].endswith("/steps/cap.c")]
    run("ninja", "-C", tree / "build", target)
    return tree / "build" / target


def link(program, compiled, installed):
    """As the real build does, from its objects and the new one."""
    command = shlex.split(run("ninja", "-C", BUILT, "-t", "commands", "-s", program))
    command[command.index("-o") + 1] = str(installed)
    installed.unlink()
    run(command[0], compiled, *command[1:], "-flto=auto", cwd=BUILT)


def test_the_guides_own_test_passes(tree, compiled, front):
    link(PROGRAMS[front], compiled, tree / "venv/libexec/tandem" / PROGRAMS[front])
    said = python(tree, "-m", "pytest", "--basetemp", tree / "temporary", "-k", front, TEST)
    assert " 1 passed, 1 deselected " in said


FOLLOWS = """
import json, sys
from appliance.chain import chainfile
from appliance.chain.model import Chain
from appliance.guests import untrusted
from appliance.service import web_policy

web_policy.check(chainfile.parse(chainfile.UNNAMED, "name: a\\nsteps: [cap: {bytes: 99}]"))
form = list(Chain.model_json_schema()["$defs"]["Cap"]["properties"])
print(json.dumps([form, *(untrusted.reply(text, "status", True) for text in sys.argv[1:])]))
"""


def test_the_web_ui_and_guests_follow_from_the_list(tree):
    def reply(passed):
        counts = dict.fromkeys(("packets_in", "packets_made", "packets_out", "in_flight"), 0)
        table = dict.fromkeys(("active", "max", "created", "evicted", "refused"), 0)
        step = {"kind": "cap", "passed": passed, "dropped": 0}
        return counts | {"dropped": {}, "flows": table, "steps": [step]}

    said = python(tree, "-c", FOLLOWS, json.dumps(reply(1)), json.dumps(reply(-1)))
    assert json.loads(said) == [["match", "mark", "bytes"], reply(1), None]
