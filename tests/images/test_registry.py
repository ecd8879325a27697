import base64
import json
from http.server import BaseHTTPRequestHandler
from unittest import mock

from bench.images import registry
from bench.images.store import ImageStore
from tests.images.making import OwnStore, digest, layout, serve, tar
from tests.support import TempCase, write

LOGIN = base64.b64encode(b"ann:dummy").decode()


class Handler(BaseHTTPRequestHandler):
    """A registry as the large ones work: a token from a login, and layers redirected to storage."""

    def do_GET(self):
        server, sent = self.server, self.headers["Authorization"]
        server.requests.append((self.path, sent))
        kind, _, reference = self.path.removeprefix("/v2/team/app/").partition("/")
        content = server.files.get("blobs/sha256/" + self.path[-64:])
        if self.path.startswith("/token?service=test&scope=repository%3Ateam%2Fapp%3Apull"):
            self.reply(200, b'{"token": "t"}') if sent == f"Basic {LOGIN}" else self.reply(401)
        elif self.path.startswith("/storage/"):
            self.reply(server.troubles.pop() if server.troubles else 200, content)
        elif sent != "Bearer t":
            challenge = f'Bearer realm="{server.realm}",service="test"'
            self.reply(401, **{"WWW-Authenticate": challenge})
        elif kind == "blobs":
            self.reply(307, Location=f"/storage/{reference}")
        else:
            content = server.files["index.json"].encode() if reference == "1" else content
            self.reply(200, content) if content else self.reply(404)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        if self.rfile.peek(1).startswith(b"G"):  # and not the start of TLS
            super().handle()

    def log_message(self, *_):
        pass


class WithRegistry(OwnStore):
    def setUp(self):
        super().setUp()
        self.server = server = serve(self, Handler)
        self.enterContext(mock.patch.object(registry, "WAITS", (0, 0)))
        self.host = f"127.0.0.1:{server.server_port}"
        server.requests, server.troubles, server.realm = [], [], f"http://{self.host}/token"
        server.files = layout([tar({"base": "intact"}), tar({"top": ""})], User="ann")
        self.log_in(self.host)

    def log_in(self, host):
        write(self.tmp, {"config.json": json.dumps({"auths": {host: {"auth": LOGIN}}})})

    def disconnect(self):
        self.server.shutdown()
        self.server.server_close()


class PullTest(WithRegistry, TempCase):
    def pull(self, reference=":1", status=0):
        return self.bench("image", "pull", f"{self.host}/team/app{reference}", status=status)

    def test_a_pull_follows_tokens_indexes_and_redirects_and_outlasts_a_busy_server(self):
        self.server.troubles = [429, 503]
        self.pull()
        image = ImageStore().image(f"{self.host}/team/app:1")
        self.assertEqual((len(image.layers), image.user), (2, "ann"))
        self.assertEqual({sent for path, sent in self.server.requests if "storage" in path}, {None})

    def test_a_layer_that_the_store_has_is_not_fetched(self):
        self.store("base", {"base": "intact"})
        self.pull()
        self.assertEqual(sum("storage" in path for path, _ in self.server.requests), 2)  # the config, and one layer

    def test_a_login_goes_only_to_its_own_registry(self):
        self.log_in("localhost:1")
        self.assertIn("refused it (401); check the name, or log in", self.pull(status=2))
        self.assertEqual({sent for _, sent in self.server.requests}, {None})

    def test_a_wrong_layer_or_manifest_leaves_the_store_as_it_was(self):
        files = self.server.files
        files[f"blobs/sha256/{digest(b'other')[7:]}"] = files["index.json"].encode()
        self.assertIn("does not match its digest", self.pull(f"@{digest(b'other')}", status=2))
        for name in [name for name in files if "/" in name]:
            files[name] = files[name].replace(b"intact", b"edited")
        self.assertIn("does not match its digest", self.pull(status=2))
        self.assertEqual(self.stored(), {})

    def test_a_missing_tag_or_server_is_named(self):
        self.assertIn("does not have it; check the name and the tag", self.pull(":2", status=2))
        self.disconnect()
        self.assertIn(f"cannot be fetched from {self.host}", self.pull(status=2))
