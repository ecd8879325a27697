import http.client
import io
import os
import random
import socket
import ssl
from contextlib import closing, suppress
from unittest import mock

from bench.core.errors import InputError
from bench.core.trace import Trace
from bench.network import tls
from bench.network.egress import Egress
from bench.network.hosts import Grant
from bench.network.proxy import ConnectionDenied
from bench.network.serving import Malformed, read_body, read_request
from tests.network.loopback import NetworkCase, OpenBox
from tests.network.provider import Provider, Raw

PUBLIC = "93.184.216.34"  # only ever a fake resolver's answer, in tests that dial nothing
PAGE = Raw(200, b"a package")


def egress(*hosts, private=(), answers=("127.0.0.1",), ca_file=None):
    return Egress(Egress.of(hosts, private).grants, ca_file, mock.Mock(return_value=list(answers)))


def hello(name):
    sent = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()


class RuleTest(NetworkCase):
    def test_only_granted_hosts_and_ports_are_even_resolved(self):
        rules = egress("Mirror.test., *.cdn.test", "git.test:8443", answers=[PUBLIC])
        others = (
            "xmirror.test",
            "mirror.test.evil.test",
            "a.mirror.test",
            "cdn.test",
            "xcdn.test",
            "a b.cdn.test",
            PUBLIC,
        )
        for host, port in [*((host, 443) for host in others), ("mirror.test", 22), ("git.test", 443)]:
            self.assertRaises(ConnectionDenied, rules.route, host, port)
        rules.resolve.assert_not_called()
        for host, port in [("mirror.test", 80), ("mirror.test", 443), ("a.b.cdn.test", 443), ("git.test", 8443)]:
            self.assertEqual(rules.route(host, port), [PUBLIC])

    def test_a_private_address_needs_its_own_grant(self):
        inside = "10.0.0.1 127.0.0.1 0.0.0.0 169.254.1.1 100.64.0.1 224.0.0.1 ::1 fd00::1 fe80::1 fec0::1"
        for address in [*inside.split(), "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]:
            answers = [PUBLIC, address]
            self.assertRaisesRegex(ConnectionDenied, "private", egress("m.test", answers=answers).route, "m.test", 80)
            self.assertRaisesRegex(ConnectionDenied, "private", egress("*").route, address, 80)
            self.assertEqual(egress(private=["m.test"], answers=answers).route("m.test", 80), answers)
        self.assertEqual(egress("m.test", "10.0.0.0/8", answers=["10.0.0.1"]).route("m.test", 80), ["10.0.0.1"])

    def test_an_address_in_disguise_is_not_a_name(self):
        for host in ("2130706433", "0x7f.1", "127.1"):
            self.assertRaisesRegex(ConnectionDenied, "not granted", egress("*").route, host, 80)

    def test_a_bad_grant_is_refused(self):
        for text in (
            "https://mirror.test/simple",
            "",
            "a b",
            "m.test:0",
            "m.*.test",
            "m.test:http",
            "me:secret@m.test",
        ):
            with self.assertRaisesRegex(InputError, "--allow-host: .* is not a host") as caught:
                Egress.of([text])
            self.assertNotIn("secret", str(caught.exception))
        self.assertEqual(Grant.parse("*.bücher.test", "").hosts, "*.xn--bcher-kva.test")

    def test_what_a_task_lacks_is_listed(self):
        asked = ["a.test", "x.b.test", "*.c.test", "a.test:22", "*"]
        self.assertEqual(egress("a.test", "*.b.test", "x.c.test").lacks(asked, "t"), ["*.c.test", "a.test:22"])
        self.assertEqual(egress().lacks(asked, "t"), asked)


class ProxyTest(NetworkCase):
    def attach(self, rules):
        self.sandbox, self.trace = OpenBox(self), Trace()
        self.enterContext(rules.attached(self.sandbox, self.trace.deny))
        return ("127.0.0.1", int(self.sandbox.env.get("http_proxy", ":0").rpartition(":")[2]))

    def fetch(self, proxy, url, method="GET", **more):
        with closing(http.client.HTTPConnection(*proxy, timeout=30)) as connection:
            connection.request(method, url, **more)
            with connection.getresponse() as reply:
                return reply.status, reply.read()

    def tunnel(self, proxy, target):
        connection = self.enterContext(socket.create_connection(proxy, 30))
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
        self.assertIn(b" 200 ", connection.recv(4096))
        return connection

    def test_without_a_grant_nothing_listens(self):
        self.attach(egress())
        self.assertEqual(self.sandbox.env, {})

    def test_plain_http_goes_to_the_checked_host_whatever_the_client_claims(self):
        server = self.enterContext(Provider(PAGE))
        rules = egress(private=[host := f"mirror.test:{server.port}"])
        answer = self.fetch(
            self.attach(rules), f"http://{host}/a?b", "POST", body=b'{"a": 1}', headers={"Host": "x.test"}
        )
        self.assertEqual(answer, (200, b"a package"))
        [request] = server.requests
        self.assertEqual((request.path, request.headers["host"], request.body), ("/a?b", host, {"a": 1}))
        rules.resolve.assert_called_once()

    def test_each_refusal_is_a_denial(self):
        server = self.enterContext(Provider(PAGE))
        proxy = self.attach(egress(host := f"mirror.test:{server.port}"))
        urls = [
            f"http://{host}/",
            f"http://127.0.0.1:{server.port}/",
            f"http://{host}@other.test:{server.port}/",
            f"ftp://{host}/",
            "/",
        ]
        self.assertEqual({self.fetch(proxy, url)[0] for url in urls}, {403})
        self.assertEqual(self.fetch(proxy, f"other.test:{server.port}", "CONNECT")[0], 403)
        self.assertEqual([denial.control for denial in self.trace.denials], ["egress"] * 6)
        self.assertEqual(server.requests, [])

    def test_a_host_that_is_down_is_no_denial(self):
        proxy = self.attach(egress(private=[host := f"mirror.test:{self.closed_port()}"]))
        self.assertEqual((self.fetch(proxy, f"http://{host}/")[0], self.trace.denials), (502, []))

    def test_tls_is_tunnelled_and_the_sandbox_gets_the_ca_without_its_key(self):
        context, ca_file = self.certificate()
        server = self.enterContext(Provider(PAGE, tls=context))
        proxy = self.attach(egress(private=[host := f"mirror.test:{server.port}"], ca_file=ca_file))
        bundle = self.sandbox.files[self.sandbox.env["SSL_CERT_FILE"]].decode()
        self.assertNotIn("PRIVATE KEY", bundle)
        trusting = ssl.create_default_context(cadata=bundle)
        with trusting.wrap_socket(self.tunnel(proxy, host), server_hostname="mirror.test") as secure:
            secure.sendall(b"GET / HTTP/1.0\r\n\r\n")
            self.assertIn(b"200", secure.recv(4096))

    def test_a_tunnel_with_another_server_name_gets_no_byte_through(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        proxy = self.attach(egress(private=[host := f"mirror.test:{listener.getsockname()[1]}"]))
        for opening in (hello("other.test"), hello(None), b"GET / HTTP/1.1\r\n\r\n"):
            self.tunnel(proxy, host).sendall(opening)
            self.assertEqual(self.enterContext(listener.accept()[0]).recv(1), b"")
        self.assertEqual(len(self.trace.denials), 3)

    def test_yarn_is_told_of_the_proxy_in_its_own_variable(self):
        host, port = self.attach(egress("mirror.test"))
        self.assertEqual(self.sandbox.env["YARN_HTTPS_PROXY"], f"http://{host}:{port}")

    def test_the_operators_own_proxy_is_used_after_the_same_checks(self):
        upstream = self.enterContext(Provider(PAGE))
        os.environ["http_proxy"] = f"http://me:pw@127.0.0.1:{upstream.port}"
        rules = egress("mirror.test")
        rules.resolve.side_effect = socket.gaierror
        proxy = self.attach(rules)
        self.assertEqual([self.fetch(proxy, f"http://{name}.test/a")[0] for name in ("mirror", "other")], [200, 403])
        [request] = upstream.requests
        self.assertEqual(
            (request.path, request.headers["proxy-authorization"]), ("http://mirror.test/a", "Basic bWU6cHc=")
        )
        self.assertNotIn("pw@", repr(self.sandbox.env))

    def test_a_tunnel_goes_through_the_operators_own_proxy(self):
        upstream = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        host = f"mirror.test:{self.closed_port()}"
        os.environ["https_proxy"] = f"127.0.0.1:{upstream.getsockname()[1]}"
        client = self.enterContext(socket.create_connection(self.attach(egress(private=[host])), 30))
        client.sendall(f"CONNECT {host} HTTP/1.1\r\n\r\n".encode() + (opening := hello("mirror.test")))
        with upstream.accept()[0] as far, far.makefile("rb") as reader:
            self.assertEqual(read_request(reader).target, host)
            far.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            self.assertEqual(reader.read(len(opening)), opening)


class ParserTest(NetworkCase):
    def damaged(self, data, count=1000):
        rng = random.Random(1)
        for _ in range(count):
            at = rng.randrange(len(data))
            yield io.BufferedReader(
                io.BytesIO(data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.choice([1, 999]) :])
            )

    def test_a_hello_is_read_across_records(self):
        message = hello("Mirror.test")[5:]
        records = b"".join(b"\x16\x03\x01" + len(part).to_bytes(2) + part for part in (message[:2], message[2:]))
        self.assertEqual(tls.read_hello(io.BytesIO(records)), (records, ["mirror.test"]))

    def test_a_damaged_hello_is_refused_or_gives_only_names_that_it_holds(self):
        for reader in self.damaged(hello("mirror.test")):
            with suppress(Malformed, ConnectionAbortedError):
                raw, names = tls.read_hello(reader)
                self.assertTrue(all(name in raw.decode("latin-1").lower() for name in names))

    def test_a_damaged_request_is_refused_or_cannot_smuggle_a_line(self):
        whole = b"POST /a HTTP/1.1\r\nA: b\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
        self.assertEqual(b"".join(read_body(read_request(reader := io.BytesIO(whole)), reader)), b"hi")
        for reader in self.damaged(whole):
            with suppress(Malformed, ConnectionAbortedError):
                request = read_request(reader)
                self.assertNotRegex(request.target + "".join(map("".join, request.fields)), "[\r\n\0]")
                self.assertLessEqual(len(b"".join(read_body(request, reader))), len(whole))

    def test_a_body_of_unclear_length_is_refused(self):
        for fields in ("Content-Length: 1\r\nContent-Length: 2", "Content-Length: 1\r\nTransfer-Encoding: chunked"):
            self.assertRaises(Malformed, read_request, io.BytesIO(f"POST / HTTP/1.1\r\n{fields}\r\n\r\n".encode()))
