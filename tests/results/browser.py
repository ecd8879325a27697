"""Headless Chromium, driven through its debugging pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile

from tests.results.fixtures import make_run
from tests.support import TempCase, needs

CHROMIUM = next(filter(shutil.which, ("chromium", "chromium-browser", "google-chrome")), "chromium")

# Its own sandbox does not start as root. It opens only our files, and can resolve no name.
_FLAGS = """--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking --disable-sync
--disable-component-update --disable-quic --no-proxy-server --hide-scrollbars --remote-debugging-pipe"""


class Browser:
    def __init__(self, profile):
        argv = [CHROMIUM, *_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "HOME": str(profile)},
        )
        self._received, self._session, self.events = b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._process.stdin.write(json.dumps({"id": 1, "method": method, "params": params, **self._session}).encode())
        self._process.stdin.write(b"\0")
        self._process.stdin.flush()
        while "id" not in (message := self._next()):
            pass
        assert "result" in message, message
        return message["result"]

    def open(self, path, scheme="light", size=(1200, 800), scale=1, fragment=""):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=size[0], height=size[1], deviceScaleFactor=scale, mobile=False
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._load("Page.navigate", url="about:blank")
        self._load("Page.navigate", url=path.as_uri() + fragment)

    def reload(self):
        self._load("Page.reload")

    def press(self, key, code):
        """As a person does, so that the browser moves the focus and presses buttons."""
        for kind, text in (("keyDown", "\r" if key == "Enter" else ""), ("keyUp", "")):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self._next()

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, script):
        reply = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        try:
            self._process.communicate(timeout=30)  # it ends when its pipe does
        finally:
            self._process.kill()

    def _next(self):
        while b"\0" not in self._received:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has ended"
            self._received += chunk
        message, _, self._received = self._received.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


@needs(CHROMIUM)
class BrowserCase(TempCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.browser = Browser(cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertLessEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def show(self, records, size=(1200, 800), **more):
        self.page = make_run(self.tmp / "run", records, **more).folder / "report.html"
        self.browser.open(self.page, size=size)

    def texts(self, selector):
        return self.browser.evaluate(f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)")

    def click(self, selector):
        self.browser.evaluate(f"document.querySelector({selector!r}).click()")

    def choose(self, name, value):
        self.browser.evaluate(
            f"{{const box = document.getElementById('{name}'); box.value = {json.dumps(value)};"
            "box.dispatchEvent(new Event('input', {bubbles: true}))}"
        )
