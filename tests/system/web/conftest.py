import ctypes
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from forks import CLONE_NEWNET
from served import served


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    state = tmp_path_factory.mktemp("served") / "state"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TANDEM_STATE_DIR", str(state))
        with served(state) as made:
            yield made


@pytest.fixture
def in_lab(server):
    """This thread and its children see the server's loopback, and nothing else."""
    setns = ctypes.CDLL(None).setns
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    with Path("/run/netns", server.network.middle).open() as middle:
        assert setns(middle.fileno(), CLONE_NEWNET) == 0
    yield
    assert setns(home, CLONE_NEWNET) == 0
    os.close(home)


@pytest.fixture
def page(server, in_lab):
    """Fails on any script error, breach of the content security policy, or outside request."""
    faults = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        made = browser.new_page(base_url=server.url, viewport={"width": 1280, "height": 860})
        made.on("pageerror", lambda error: faults.append(error.stack))
        made.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        made.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
        yield made
        browser.close()
    assert faults == []
