import base64
import json
from http.server import BaseHTTPRequestHandler
from unittest import mock

from bench.images import login, names, registry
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
        elif self.path.startswith("/storage/") and server.private and sent != "Bearer t":
            self.reply(403)
        elif self.path.startswith("/storage/"):
            self.reply(server.troubles.pop() if server.troubles else 200, content)
        elif sent != "Bearer t":
            challenge = f'Bearer realm="{server.realm}",service="test"'
            self.reply(401, **{"WWW-Authenticate": challenge})
        elif kind == "blobs":
            self.reply(307, Location=f"{server.storage}/storage/{reference}")
        else:
            content = server.files["index.json"].encode() if reference == "1" else content
            self.reply(200, content) if content else self.reply(404)

    def reply(self, status, body=b"", **headers):
        server, start = self.server, int((self.headers["Range"] or "bytes=0-")[6:-1])
        if status == 200 and start and server.ranges:
            status, body = 206, body[start:]
        sent = server.cut(self.path, body)
        if sent is None:
            return
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)

    def handle(self):
        if self.rfile.peek(1).startswith(b"G"):  # and not the start of TLS
            super().handle()

    def log_message(self, *_):
        pass


class WithRegistry(OwnStore):
    def setUp(self):
        super().setUp()
        self.server = server = self.serve()
        self.enterContext(mock.patch.object(registry, "WAITS", (0, 0)))
        self.host = f"127.0.0.1:{server.server_port}"
        self.log_in(self.host)

    def serve(self):
        server = serve(self, Handler)
        server.requests, server.troubles, server.realm = [], [], f"http://127.0.0.1:{server.server_port}/token"
        server.files = layout([tar({"base": "intact"}), tar({"top": ""})], User="ann")
        server.storage, server.private, server.ranges = "", False, True
        server.cut = lambda path, body: body  # gives what is sent of a body, or None for no reply at all
        return server

    def log_in(self, key, file="config.json", others=()):
        write(self.tmp, {file: json.dumps({"auths": {**dict(others), key: {"auth": LOGIN}}})})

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

    def test_the_login_follows_a_redirect_within_the_registry(self):
        self.server.private = True
        self.pull()

    def test_the_login_follows_no_redirect_to_another_port_or_name(self):
        other = self.serve()
        for server, address in ((other, "127.0.0.1"), (self.server, "localhost")):
            self.server.storage = f"http://{address}:{server.server_port}"
            self.pull()
            self.assertEqual({sent for path, sent in server.requests if "storage" in path}, {None})
            self.bench("image", "rm", f"{self.host}/team/app:1")

    def test_any_reply_may_be_dropped_once_before_or_in_its_body(self):
        for self.server.ranges in (True, False):
            for part in (lambda body: None, lambda body: body[: len(body) // 2]):
                seen = set()

                def cut(path, body, seen=seen, part=part):
                    known = (path, bool(body)) in seen
                    seen.add((path, bool(body)))
                    return body if known else part(body)

                self.server.cut = cut
                with mock.patch.object(registry, "WAITS", (0, 0, 0)):
                    self.pull()
                self.bench("image", "rm", f"{self.host}/team/app:1")

    def test_a_download_goes_on_while_it_gains_and_is_given_up_when_it_does_not(self):
        self.server.cut, self.server.ranges = lambda path, body: body[:1500], False
        self.assertIn("the connection was dropped", self.pull(status=2))
        self.assertEqual(self.stored(), {})
        self.server.ranges = True
        self.pull()

    def test_podmans_login_is_found_by_its_longest_namespace(self):
        self.log_in("localhost:1")
        wrong = {key: {"auth": "d3Jvbmc="} for key in (self.host, f"{self.host}/team/apple")}
        for folder in ("runtime", "settings"):
            self.log_in(f"{self.host}/team", f"{folder}/containers/auth.json", wrong)
            self.pull()
            self.log_in(f"{self.host}/other", f"{folder}/containers/auth.json")
            self.assertIn("refused it (401)", self.pull(status=2))

    def test_dockers_older_keys_are_addresses(self):
        self.log_in("https://index.docker.io/v1/")
        self.assertEqual(login.authorization(names.parse("debian")), f"Basic {LOGIN}")
        self.assertEqual(login.authorization(names.parse("index.docker.io.example/debian")), "")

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
