import ctypes
import os
import shutil
from contextlib import ExitStack, contextmanager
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


@contextmanager
def _inside(server):
    setns = ctypes.CDLL(None).setns
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    with Path("/run/netns", server.network.middle).open() as middle:
        assert setns(middle.fileno(), CLONE_NEWNET) == 0
    try:
        yield
    finally:
        assert setns(home, CLONE_NEWNET) == 0
        os.close(home)


@pytest.fixture
def in_lab(server):
    """This thread and its children see the server's loopback, and nothing else."""
    with _inside(server):
        yield


@pytest.fixture(scope="module")
def chromium(server):
    expect.set_options(timeout=60_000)
    with ExitStack() as stack:
        with _inside(server):
            playwright = stack.enter_context(sync_playwright())
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
            )
        yield browser
        browser.close()


@contextmanager
def _own_page(server, chromium):
    """Fails on any script error, breach of the content security policy, or outside request."""
    faults = []
    context = chromium.new_context(base_url=server.url, viewport={"width": 1280, "height": 860})
    context.set_default_timeout(60_000)
    made = context.new_page()
    made.on("pageerror", lambda error: faults.append(error.stack))
    made.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    made.on("request", lambda sent: server.url in sent.url or faults.append(sent.url))
    yield made
    context.close()
    assert faults == []


@pytest.fixture
def page(server, chromium, in_lab):
    with _own_page(server, chromium) as made:
        yield made


@pytest.fixture
def other_page(server, chromium, in_lab):
    """A second user's, with cookies of its own."""
    with _own_page(server, chromium) as made:
        yield made
