"""What the network tests share: a stand-in for a sandbox, a certificate, and an environment with no proxy or key."""

import os
import socket
import ssl
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from bench.network.retries import RetryPolicy

KEY = "sk-the-real-key-0123456789"
QUICK = RetryPolicy(retries=2, request_seconds=30, backoff=0.001)


class OpenBox:
    """Listens on the test's own loopback."""

    def __init__(self, case, enforced=("net_namespace",)):
        self.env, self.files, self.enforced, self._case = {}, {}, frozenset(enforced), case

    def listen(self, port=0):
        return self._case.enterContext(socket.create_server(("127.0.0.1", port)))

    def put(self, name, data, mode=0o644):
        self.files[name] = data
        return name


def isolate(case, **variables):
    """No key, server or proxy of the person who runs the tests is used, and no name is looked up."""
    theirs = ("OPENAI_", "ANTHROPIC_", "AZURE_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(theirs) and not k.lower().endswith("_proxy")}
    case.enterContext(mock.patch.dict(os.environ, kept | variables, clear=True))
    real = socket.getaddrinfo

    def only_loopback(host, *more, **named):
        if host != "127.0.0.1":
            raise socket.gaierror(f"a test looked up {host}")
        return real(host, *more, **named)

    case.enterContext(mock.patch("socket.getaddrinfo", only_loopback))


class NetworkCase(unittest.TestCase):
    def setUp(self):
        isolate(self)

    def certificate(self):
        """A server's TLS context for 127.0.0.1 and mirror.test, and one file with its certificate and key."""
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "ca.pem"
        line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -addext"
        try:
            made = subprocess.run([*line.split(), "subjectAltName=IP:127.0.0.1,DNS:mirror.test"], capture_output=True)
        except FileNotFoundError:
            self.skipTest("needs openssl")
        path.write_bytes(made.stdout)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return context, path

    def closed_port(self):
        """Ours, and not listening."""
        holder = self.enterContext(socket.socket())
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]
