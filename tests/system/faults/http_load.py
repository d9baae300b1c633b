"""Many short HTTP connections on the kernel's own ports. Each end runs in its namespace.

http_load.py serve ADDRESS
http_load.py ask ADDRESS COUNT
"""

import asyncio
import json
import random
import resource
import socket
import struct
import sys
from collections import Counter

MARKED = b"/tandem-test-block"
BODY = random.Random(0).randbytes(1_000_000)
AT_ONCE, PATIENCE, SECONDS_MAX = 48, 30, 1800


async def answer(reader, writer):
    try:
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
        if MARKED in path:
            print("delivered", flush=True)
            return
        _, size, closer = path.split(b"/")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %b\r\n\r\n" % size + BODY[: int(size)])
        await writer.drain()
        if closer != b"server":
            await reader.read()
    except (OSError, asyncio.IncompleteReadError):
        pass
    finally:
        writer.close()


async def serve(address):
    """It never gives up on a silent client, so a blocked request leaves its socket open."""
    async with await asyncio.start_server(answer, address, 80, backlog=4096):
        print("listening", flush=True)
        await asyncio.sleep(SECONDS_MAX)


async def fetch(address, size, closer):
    """`size` is None for a request that is to be blocked."""
    reader, writer = await asyncio.open_connection(address, 80, limit=len(BODY))
    try:
        path = b"/%d/%b" % (size, closer) if size else MARKED
        writer.write(b"GET %b HTTP/1.1\r\nHost: lab\r\n\r\n" % path)
        if not size:
            await asyncio.sleep(0.3)
            return "blocked"
        await reader.readuntil(b"\r\n\r\n")
        body = await (reader.read() if closer == b"server" else reader.readexactly(size))
        return "whole" if body == BODY[:size] else "corrupted"
    finally:
        if closer == b"reset":  # which frees the port at once
            linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.close()


async def ask(address, count):
    dice, results, numbers = random.Random(1), Counter(), iter(range(int(count)))

    async def client():
        for number in numbers:
            size = None if number % 100 == 7 else int(10 ** dice.uniform(2, 6))
            closer = dice.choice((b"server", b"server", b"client", b"reset"))
            try:
                results[await asyncio.wait_for(fetch(address, size, closer), PATIENCE)] += 1
            except (OSError, asyncio.IncompleteReadError) as error:
                results[type(error).__name__] += 1

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(AT_ONCE))), SECONDS_MAX)
    print(json.dumps(results))


if __name__ == "__main__":
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    asyncio.run({"serve": serve, "ask": ask}[sys.argv[1]](*sys.argv[2:]))
