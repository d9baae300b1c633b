"""python -m agent PORT: answers the host, one request at a time."""

import json
import os
import select
import sys
import time

from agent.service import Service

PAUSE_SECONDS = 0.05


def serve(port: int, service: Service) -> None:
    """Returns when the host hangs up."""
    pending = bytearray()

    def interrupted(seconds: float) -> bool:
        return bool(pending or select.select([port], [], [], seconds)[0])

    while data := os.read(port, 1 << 16):
        pending += data
        while b"\n" in data and (end := pending.find(b"\n")) >= 0:
            line = pending[:end]
            del pending[: end + 1]
            try:
                request = json.loads(line)
            except ValueError:  # a nudge, or the last words of a relay that was killed
                continue
            reply = json.dumps(service.answer(request, interrupted)).encode()
            rest = memoryview(b"\n" + reply + b"\n")
            while rest:
                rest = rest[os.write(port, rest[: 1 << 15]) :]


def main() -> None:
    service = Service()
    while True:
        try:
            with open(sys.argv[1], "r+b", buffering=0) as port:  # noqa: PTH123
                serve(port.fileno(), service)
        except OSError as error:
            print(f"agent: {error}", flush=True)
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main()
