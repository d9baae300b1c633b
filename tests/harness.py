"""Runs the CLI, and writes the files that it reads."""

import json
import subprocess
import sys

import yaml

TANDEM = [sys.executable, "-m", "appliance"]
HOME_NET = ["10.0.0.0/8", "2001:db8:1::/48"]


def tandem(*arguments, status=0, prefix=TANDEM):
    result = subprocess.run([*prefix, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def write_chain(folder, *steps, **settings):
    path = folder / f"{settings.get('name', 'test')}.yaml"
    chain = {"name": "test", "home_net": HOME_NET, "steps": list(steps)}
    path.write_text(yaml.safe_dump(chain | settings))
    return path


def inspect_step(folder, rules="", **settings):
    """A step with these rules, which go into a file of their own."""
    path = folder / f"{len(list(folder.glob('*.rules')))}.rules"
    path.write_text(rules)
    return {"inspect": {"rules": [str(path)]} | settings}


def read_alerts(path):
    records = map(json.loads, path.read_text().splitlines())
    return [record for record in records if record["event_type"] == "alert"]
