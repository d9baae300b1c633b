"""A real `tandem serve`, in the middle of a lab."""

import http.client
import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from functools import cached_property

from appliance.bench import lab
from described import Description
from harness import tandem
from wires import until, within

PASSWORD = "correct horse battery"


class Served:
    def __init__(self, network, state, log=None):
        self.network, self.state, self.log = network, state, log or state.with_suffix(".log")
        self.port = 0
        self.tokens = {}

    def start(self, *flags, host="127.0.0.1"):
        command = self.network.tandem("serve", "--listen", f"{host}:{self.port}", *flags)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--state", self.state], stdout=log, stderr=log
            )
        said = until(lambda: re.search(r"UI is at (\S+:(\d+))\n", self.log.read_text()))
        self.url, self.port = said[1], int(said[2])

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def users(self, *arguments):
        command = self.network.tandem("users", *arguments, "--state", self.state)
        done = subprocess.run(command, input=PASSWORD, capture_output=True, text=True, check=True)
        return done.stdout.strip()

    def token(self, role):
        if role not in self.tokens:
            self.users("add", f"{role}1", "--role", role)
            self.tokens[role] = self.users("token", f"{role}1")
        return self.tokens[role]

    def request(self, method, path, body=None, role="admin", headers=None):
        """Returns the response, with its `data`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = ({"Authorization": f"Bearer {self.token(role)}"} if role else {}) | (
            headers or {}
        )
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        within(self.network.middle, connection.connect)
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.data = response.read()
        connection.close()
        return response

    @cached_property
    def description(self):
        return Description(json.loads(self.request("GET", "/api/v1/openapi.json", role=None).data))

    def api(self, method, path, body=None, status=200, **rest):
        """Waits for a job, and then returns that. What it returns fits the API's description."""
        response = self.request(method, f"/api/v1{path}", body, **rest)
        found = json.loads(response.data)
        assert response.status == status or (response.status, status) == (202, 200), found
        while found.get("state") == "running":
            time.sleep(0.1)
            found = self.api("GET", f"/jobs/{found['id']}")
        self.description.check(method, f"/api/v1{path}", response.status, found)
        return found

    def upload(self, path, name, content):
        head = f'--edge\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=edge"}
        return self.api("POST", path, head.encode() + content + b"\r\n--edge--", headers=headers)

    def delivers(self, text):
        """For a request that should reach the server, which a busy host may be slow to carry."""
        return self.reaches_server(text, 60)

    def reaches_server(self, text, seconds=3):
        """Whether a request through the chain does, within so many seconds."""
        listener = within(self.network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
        arguments = listener.getsockname(), seconds
        try:
            with (
                listener,
                within(self.network.client, lambda: socket.create_connection(*arguments)) as near,
            ):
                near.sendall(text)
                with listener.accept()[0] as far:
                    far.settimeout(seconds)
                    return far.recv(4096) == text
        except TimeoutError:
            return False


@contextmanager
def served(state, *flags, log=None, **where):
    with lab.network() as network:
        subprocess.run(["ip", "-n", network.middle, "link", "set", "lo", "up"], check=True)
        made = Served(network, state, log)
        made.start(*flags, **where)
        try:
            yield made
        finally:
            try:
                made.stop()
            finally:
                tandem("down", network=network)
