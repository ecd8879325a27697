"""Times the same request to a server on loopback, directly and through the relay, in turns.

Run as `python -m scripts.relay_cost`.
"""

from __future__ import annotations

import http.client
import json
import multiprocessing
import socket
import statistics
import sys
import time

from bench.core.trace import Trace
from bench.network.client import Client
from bench.network.endpoint import Endpoint
from bench.network.relay import Relay
from bench.network.retries import Account
from bench.network.screening import Rules
from bench.network.serving import read_body, read_request, respond

ROUNDS = 300
EVENTS = b'data: {"choices": [{"delta": {"content": "word"}}]}\n\n' * 20 + b"data: [DONE]\n\n"


class Loopback:
    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        self.enforced = frozenset[str]()

    def listen(self, port: int = 0) -> socket.socket:
        return socket.create_server(("127.0.0.1", port))

    def put(self, name: str, data: bytes, mode: int = 0o644) -> str:
        raise NotImplementedError("the relay hands in no file")


def provide(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as client, client.makefile("rb") as reader:
            if b'"stream": true' in b"".join(read_body(read_request(reader), reader)):
                respond(client, 200, EVENTS, [("Content-Type", "text/event-stream")])
            else:
                respond(client, 200, b'{"choices": []}', [("Content-Type", "application/json")])


def milliseconds(address: str, body: bytes, key: str) -> float:
    started = time.perf_counter()
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {key}"})
    reply = connection.getresponse()
    if reply.status != 200 or not reply.read():
        sys.exit(f"status {reply.status}")
    connection.close()
    return (time.perf_counter() - started) * 1000


def main() -> None:
    sandbox = Loopback()
    listener = sandbox.listen()
    multiprocessing.get_context("fork").Process(target=provide, args=(listener,), daemon=True).start()
    direct = f"127.0.0.1:{listener.getsockname()[1]}"
    endpoint = Endpoint("m", f"http://{direct}/v1", "a-key-to-look-for")
    with Relay(Client(endpoint), Rules(), Account(), Trace()).attached(sandbox):
        relayed, key = sandbox.env["ANTHROPIC_BASE_URL"].removeprefix("http://"), sandbox.env["OPENAI_API_KEY"]
        for count, stream in ((3, False), (50, False), (50, True), (400, False)):
            messages = [{"role": "user", "content": [{"type": "text", "text": "word " * 200}]}] * count
            body = json.dumps({"model": "m", "messages": messages, "stream": stream}).encode()
            others = time.process_time() - time.thread_time()  # the relay's threads, which load does not blur
            rows = [[milliseconds(address, body, key) for address in (direct, relayed)] for _ in range(ROUNDS)]
            busy = (time.process_time() - time.thread_time() - others) * 1000 / ROUNDS
            without, through = map(statistics.median, zip(*rows, strict=True))
            case = f"{len(body) // 1000} kB" + ", 20 events back" * stream
            print(f"{case:22} direct {without:.2f} ms, relayed {through:.2f} ms; the relay's CPU time {busy:.2f} ms")


if __name__ == "__main__":
    main()
