"""A server of rule feeds on loopback, whose replies a test may set."""

import gzip
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

SECRET = "s3cret"
PATH = f"/{SECRET}/a.rules.gz"


def rules(count):
    lines = (f"alert ip any any -> any any (sid:{n + 1};)\n" for n in range(count))
    return gzip.compress("".join(lines).encode(), mtime=0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append((path, self.headers))
        status, headers, body = self.server.replies.get(path, (404, {}, b""))
        if status is None:
            return self.rfile.read()  # silent until the client gives up
        if headers.get("ETag", "none") == self.headers["If-None-Match"]:
            status, body = 304, b""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving_feeds(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as made:
        made.replies, made.requests = {PATH: (200, {"ETag": '"1"'}, rules(30))}, []
        made.port = made.server_address[1]
        made.url = f"http://me:{SECRET}@127.0.0.1:{made.port}{PATH}?code={SECRET}"
        threading.Thread(target=made.serve_forever, args=[0.01]).start()
        try:
            yield made
        finally:
            made.shutdown()
