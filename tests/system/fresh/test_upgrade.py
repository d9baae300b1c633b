"""Chains that the first release started go on through an upgrade to what is committed.

With TANDEM_STOCK_SNORT they have a step for Snort too, whose alerts pass through a spool.
"""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from roots import CACHE, REPOSITORY, fresh
from wires import PORTS, until

pytestmark = pytest.mark.timeout(3600)

RELEASE = "dddd6f9"
APT = "apt-get install --no-install-recommends"
SNORT = os.environ.get("TANDEM_STOCK_SNORT")
ENGINES = ["suricata", "snort"] if SNORT else ["suricata"]
RUNTIMES = ["process", "vm"]


def rule(sid):
    return f'alert udp any any -> any any (msg:"m"; content:"mark-{sid}."; sid:{sid};)\n'


def check_out(root, commit):
    shutil.rmtree(root.path("/srv/tandem"), ignore_errors=True)
    subprocess.run(["git", "clone", "-q", "--no-local", REPOSITORY, root.path("/srv/tandem")])
    subprocess.run(["git", "checkout", "-q", commit], cwd=root.path("/srv/tandem"), check=True)


def with_the_release():
    """Kept for the next run, since the release never changes."""
    archive = CACHE / f"{RELEASE}-{'-'.join(ENGINES)}.tar"
    if not archive.exists():
        with fresh("bookworm") as root:
            check_out(root, RELEASE)
            root.run(
                f"{APT} make; make -C tandem install; tandem/scripts/install-packages --images"
            )
            if SNORT:
                shutil.copytree(SNORT, root.path("/opt/snort"), symlinks=True)
                root.run(f"{APT} libdaq2 libdumbnet1 libpcre3 libtirpc3; mkdir -p /etc/tandem")
                root.path("/etc/tandem/settings.yaml").write_text("snort: /opt/snort\n")
            root.run("tandem images build")
            root.save(archive)
    return archive


class Chain:
    """Between a client and a server of its own."""

    def __init__(self, root, name):
        self.root, self.name = root, name
        root.run(f"ip netns add {name}; ip -n {name} link set lo up")
        for number, side in enumerate(PORTS, 1):
            end = f"{name}-{side}"
            root.run(
                f"ip netns add {end}; ip -n {name} link add {side} up type veth peer name wire "
                f"netns {end}; ip -n {end} address add 10.0.0.{number}/24 dev wire; "
                f"ip -n {end} link set wire up"
            )

    def run(self, command, status=0):
        return self.root.run(f"ip netns exec {self.name} {command}", status)

    def write(self, *first):
        rules = ["mine", "local.rules"]
        steps = [{"inspect": {"engine": each, "mode": "ids", "rules": rules}} for each in ENGINES]
        steps = [*first, {"blocklist": {"files": "list"}}, *steps]
        chain = {"name": self.name, "ports": PORTS, "max_flows": 4096, "steps": steps}
        self.root.path(f"/srv/{self.name}.yaml").write_text(yaml.safe_dump(chain))

    def status(self):
        return json.loads(self.run(f"tandem status {self.name} --json"))["chains"][0]

    def pids(self):
        return {each["name"]: each["pid"] for each in self.status()["processes"]}

    def fires(self, sid):
        """In every engine."""
        send = f"printf mark-{sid}. >/dev/udp/10.0.0.2/9"

        def alerts():
            self.root.run(f"ip netns exec {self.name}-inside bash -c '{send}'")
            logs = self.root.path(f"/var/lib/tandem/alerts/{self.name}").glob("*.jsonl")
            found = [log for log in logs if f'"signature_id":{sid},' in squeezed(log)]
            return len(found) == len(ENGINES)

        return until(alerts, 120)

    def serve(self):
        self.run("sh -c 'echo $$ >serve.pid; exec tandem serve' >serve.log 2>&1 &")
        until(lambda: "UI is at" in self.root.path("/srv/serve.log").read_text())

    def stop_serving(self):
        self.root.run("kill $(cat serve.pid); tail --pid $(cat serve.pid) -f /dev/null")

    def api(self, method, path, body=None):
        token = self.root.path("/srv/token").read_text().strip()
        found = json.loads(
            self.run(
                f"curl -s --noproxy '*' -X {method} -H 'Authorization: Bearer {token}' "
                + (f"--json '{json.dumps(body)}' " if body else "")
                + f"http://127.0.0.1:8080/api/v1{path}"
            )
        )
        while found.get("state") == "running":
            found = self.api("GET", f"/jobs/{found['id']}")
        assert "error" not in found, found
        return found

    def apply(self, based_on, *steps):
        document = {"name": self.name, "ports": PORTS, "max_flows": 4096, "steps": steps}
        self.api("PUT", f"/chains/{self.name}", {"document": document, "based_on": based_on})
        return self.api("POST", f"/chains/{self.name}/apply", {"version": based_on + 1})["result"]


def squeezed(log):
    return log.read_text().replace(" ", "")


@pytest.fixture(scope="module")
def chains():
    """The tests share them, in order."""
    with fresh("bookworm", with_the_release()) as root:
        for name, text in (("mine", rule(1)), ("local.rules", rule(2)), ("list", "192.0.2.1")):
            root.path(f"/srv/{name}").write_text(text)
        root.run("tandem rules local mine mine; rm mine")
        made = {name: Chain(root, name) for name in (*RUNTIMES, "web")}
        for runtime in RUNTIMES:
            made[runtime].write()
            made[runtime].run(f"tandem up {runtime}.yaml --runtime {runtime}")
        root.run("echo correct horse battery | tandem users add ann --role admin")
        root.run("tandem users token ann >token")
        made["web"].serve()
        made["web"].apply(0, {"firewall": {}})
        made["web"].stop_serving()
        root.run("tandem backup old.tar.gz")
        for chain in made.values():
            chain.first_pids = chain.pids()
        check_out(root, "HEAD")
        root.run("make -C tandem install")
        yield made


@pytest.fixture(params=RUNTIMES)
def chain(chains, request):
    return chains[request.param]


def test_it_is_shown(chain):
    until(lambda: chain.status()["state"] == "up", 300)
    status = chain.status()
    assert (status["runtime"], status["unapplied"]) == (chain.name, [])
    assert "mine version 1" in chain.run(f"tandem status {chain.name}")
    assert chain.fires(1)
    assert json.loads(chain.run(f"tandem flows {chain.name} --json"))


def test_no_cluster_is_made_around_them(chains):
    said = chains["web"].root.run("tandem cluster create --address 127.0.0.1", status=2)
    assert "an earlier release has started" in said


def test_they_take_a_set_and_nothing_else(chains):
    root = chains["web"].root
    root.path("/srv/new").write_text(rule(3))
    root.run("tandem rules local mine new; tandem rules apply mine")
    for runtime in RUNTIMES:
        assert chains[runtime].fires(3)
        assert chains[runtime].status()["unapplied"] == []


def test_it_takes_other_steps_and_rules(chain):
    sid = 4 + RUNTIMES.index(chain.name)
    chain.root.path("/srv/local.rules").write_text(rule(sid))
    chain.write({"firewall": {"rules": ["deny tcp to any port 23"]}})
    assert "added step 1\n" in chain.run(f"tandem reload {chain.name}.yaml")
    assert chain.fires(sid)
    assert (chain.status()["state"], chain.pids()) == ("up", chain.first_pids)


def test_its_supervisor_starts_again_what_dies(chain):
    """With the command lines that the release has recorded."""
    pids = chain.pids()
    victims = [name for name in pids if name.startswith(("front", f"step{len(ENGINES) + 1}"))]
    chain.root.run(f"kill -KILL {' '.join(str(pids[name]) for name in victims)}")
    until(lambda: chain.status()["state"] == "up", 900)
    assert all(chain.pids()[name] != pids[name] for name in victims)
    for log in chain.root.path(f"/var/lib/tandem/alerts/{chain.name}").glob("*.jsonl"):
        before = squeezed(log).count('"signature_id":3,')
        until(lambda: chain.fires(3) and squeezed(log).count('"signature_id":3,') > before, 120)  # noqa: B023


def test_the_web_ui_has_them_all_and_changes_its_own(chains):
    web = chains["web"]
    web.serve()
    found = {e["name"]: (e["version"], e["applied"]) for e in web.api("GET", "/chains")["chains"]}
    assert found == {"process": (2, 2), "vm": (2, 2), "web": (1, 1)}
    assert web.apply(1, {"firewall": {}}, {"mark": {"name": "m"}})["added"] == [2]
    assert web.pids() == web.first_pids
    web.stop_serving()


def test_it_stops(chain):
    pids = chain.pids()
    assert chain.run(f"tandem down {chain.name}") == f"{chain.name} is down\n"
    assert not set(map(str, pids.values())) & set(chain.root.run("ls /proc").split())


def test_the_releases_backup_brings_its_chain_back(chains):
    web = chains["web"]
    web.run("tandem down")
    web.root.run("tandem restore old.tar.gz --replace")
    web.serve()
    until(lambda: [each["state"] for each in web.api("GET", "/status")["chains"]] == ["up"])
    assert [step["kind"] for step in web.status()["steps"]] == ["firewall"]
    assert web.api("GET", "/chains/web")["applied"] == 1
    assert "mark-1." in web.run("tandem rules local mine")
    web.stop_serving()
    web.run("tandem down")
