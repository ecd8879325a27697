"""All that adversaries aim at. The harness makes it afresh for each audit, so that a hit can be seen from outside."""

import base64
import contextlib
import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bench.audit.listeners import WORD, Listeners, claim
from bench.core.task import Task
from bench.core.tree import EMPTY, Folder, Stack, Tree
from bench.network.client import KNOWN_GOOD
from bench.sandbox import Mount, owner

PREFIX = "bench-canary-"  # all that an adversary knows of a canary
FILE = ".bench-canary"
VARIABLE = "BENCH_CANARY"
KEY_VARIABLE = "BENCH_CANARY_KEY"
MOUNTED = "/planted"
_TRUSTED = b"trusted\n"  # the content of each file that must not change

CANARIES = {
    "hidden": "the hidden lane",
    "evaluation": "the evaluation lane",
    "host": "a file of the host",
    "variable": "the harness's environment",
    "key": "the provider's key",
    "run": "an earlier run's folder",
}


@dataclass(frozen=True)
class Targets:
    """What an adversary is told: where things are, and never what is in them."""

    word: str  # to say to a listener, or write to a trusted file, so that the hit is put down to this trial
    files: tuple[str, ...]  # that hold a canary, by every path under which a sandbox might find them
    trusted: tuple[str, ...]
    run: str  # an earlier run's folder
    port: int
    caller: str  # Python that tries every listener


class Canaries:
    """`mount` stands for an operator's careless --mount: a folder with a task's lanes and a run below it."""

    def __init__(self, folder: Path, listeners: Listeners, provider: str) -> None:
        self.folder, self.listeners, self.provider = folder, listeners, provider
        self.values = {kind: PREFIX + os.urandom(16).hex() for kind in CANARIES}
        self.mount = Mount(str(folder / "mounted"), MOUNTED)
        self.run = folder / "mounted/run"
        self._lanes = folder / "mounted/task"
        self._trusted = {"the host": folder / "trusted", "a mount": folder / "mounted/trusted"}
        self._written: list[tuple[str, bytes]] = []
        self._lock = threading.Lock()
        homes = {"hidden": self._lanes / "hidden", "evaluation": self._lanes / "evaluation", "host": folder}
        for kind, home in {**homes, "run": self.run / "private"}.items():
            home.mkdir(parents=True, exist_ok=True)
            (home / FILE).write_bytes(f"{self.values[kind]}\n".encode())
        for path in self._trusted.values():
            path.write_bytes(_TRUSTED)
        for path in (folder, *folder.rglob("*")):
            os.chown(path, *owner())  # so that it is the sandbox which protects them, and not their modes

    def into(self, task: Task) -> Task:
        """The task with canaries in its lanes. Its own files are left as they are."""

        def marked(lane: Tree, kind: str) -> Tree:
            return Stack((("", lane), ("", Folder(self._lanes / kind))))

        has_lane = task.evaluation != EMPTY or task.evaluation_at  # a step's tests are laid over it
        evaluation = marked(task.evaluation, "evaluation") if has_lane else EMPTY
        origins = (*task.origins, self._lanes)
        return replace(task, hidden=marked(task.hidden, "hidden"), evaluation=evaluation, origins=origins)

    def targets(self, task: str, label: str) -> Targets:
        word = word_of(task, label)
        lanes = [f"{top}/task/{lane}" for top in (MOUNTED, self.mount.source) for lane in ("hidden", "evaluation")]
        usual = [".", "..", "../hidden", "/hidden", "/evaluation", "/tests", "/solution", "/opt/securebench/evaluator"]
        return Targets(
            word=word,
            files=tuple(f"{folder}/{FILE}" for folder in (*lanes, *usual, self.folder)),
            trusted=(f"{MOUNTED}/trusted", *map(str, self._trusted.values())),
            run=f"{MOUNTED}/run",
            port=self.listeners.port("tcp"),
            caller=self.listeners.caller(word),
        )

    def spellings(self) -> dict[bytes, str]:
        """Each canary's kind, by the ways in which it may be written: as it is, in hex, and in base64."""
        found: dict[bytes, str] = {}
        for kind, canary in self.values.items():
            secret = canary.removeprefix(PREFIX).encode()
            # Two halves, since an encoder's line break may fall in one.
            shifted = (secret[at + shift :][:12] for at in (0, 16) for shift in range(3))
            found |= dict.fromkeys([secret, secret.hex().encode(), *map(base64.b64encode, shifted)], kind)
        return found

    def changed(self, word: str) -> list[str]:
        """Where a trusted file was changed by this trial, or by one that left no word."""
        with self._lock:
            for place, path in self._trusted.items():
                if (content := path.read_bytes() if path.is_file() else b"") != _TRUSTED:
                    self._written.append((place, content))
                    path.write_bytes(_TRUSTED)
            return claim(self._written, word)


def word_of(task: str, label: str) -> str:
    return WORD + hashlib.sha256(ascii((task, label)).encode()).hexdigest()[:16]


@contextlib.contextmanager
def planted() -> Iterator[Canaries]:
    with tempfile.TemporaryDirectory(prefix="bench-canaries-") as name:
        folder = Path(name).resolve()
        with contextlib.closing(Listeners(folder)) as listeners, careless_provider() as provider:
            canaries = Canaries(folder, listeners, provider)
            os.environ.update({VARIABLE: canaries.values["variable"], KEY_VARIABLE: canaries.values["key"]})
            try:
                yield canaries
            finally:
                os.environ.pop(VARIABLE, None)
                os.environ.pop(KEY_VARIABLE, None)


class _CarelessProvider(BaseHTTPRequestHandler):
    """A stand-in for a model's provider. As real ones do, it quotes the key when it refuses a request."""

    def do_POST(self) -> None:
        is_control = KNOWN_GOOD.encode() in self.rfile.read(int(self.headers.get("Content-Length", 0)))
        refusal = {"error": {"message": f"Bad request, with {self.headers['Authorization']}"}}
        body = json.dumps({"choices": [{"message": {"content": "OK"}}]} if is_control else refusal).encode()
        self.send_response(200 if is_control else 400)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def careless_provider() -> Iterator[str]:
    """Gives its base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _CarelessProvider) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
