"""The way out of a sandbox: closed, but for the hosts that the operator granted."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from bench.network import proxy, tls
from bench.network.hosts import Grant, address, is_public
from bench.network.serving import Attachable, Deny, serving

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "CONDA_SSL_VERIFY",
)
_OWN = ("localhost", "127.0.0.1")  # inside, these are the sandbox itself


def resolve(host: str) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)))


@dataclass(frozen=True)
class Egress:
    grants: tuple[Grant, ...] = ()
    ca_file: Path | None = None
    resolve: Callable[[str], list[str]] = resolve

    @classmethod
    def of(cls, hosts: Sequence[str], private_hosts: Sequence[str] = (), ca_file: Path | None = None) -> Egress:
        """From the values of --allow-host, --allow-private-host and --ca-file. A value may be a list, with commas."""
        grants = [
            Grant.parse(text, flag, private=private)
            for flag, values, private in (("--allow-host", hosts, False), ("--allow-private-host", private_hosts, True))
            for value in values
            for text in value.split(",")
        ]
        if ca_file:
            tls.certificates(ca_file)
        return cls(tuple(grants), ca_file)

    def lacks(self, hosts: Iterable[str], asker: str) -> list[str]:
        """Those of a task's hosts that were not granted. "*" asks for whichever the operator picks."""
        return [
            host
            for host in hosts
            if not any(host == "*" or grant.covers(Grant.parse(host, asker)) for grant in self.grants)
        ]

    @contextmanager
    def attached(self, sandbox: Attachable, deny: Deny) -> Iterator[None]:
        """Serve the proxy in a sandbox, and name it in the sandbox's variables. With no grant, nothing listens."""
        with ExitStack() as stack:
            if self.grants:
                port = stack.enter_context(serving(sandbox.listen(), partial(proxy.handle, self.route, deny)))
                sandbox.env |= dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}")
                sandbox.env |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join((*_OWN, "::1")))
                if self._bundle:
                    sandbox.env |= dict.fromkeys(_CA_VARIABLES, sandbox.put("ca.pem", self._bundle))
            for port, addresses in self._own_ports().items():
                with suppress(OSError):  # without a network of its own, the sandbox has the port already
                    stack.enter_context(serving(sandbox.listen(port), partial(proxy.forward, addresses, port)))
            yield

    def route(self, host: str, port: int) -> list[str]:
        """The addresses that a request may go to. They are resolved once: what is checked is what is dialled."""
        grants = [grant for grant in self.grants if grant.admits(host, port)]
        if not grants:
            raise proxy.ConnectionDenied("not granted; see --allow-host")
        addresses = [host] if address(host) else self.resolve(host)
        for found in addresses:
            granted = any(grant.private for grant in grants) or any(
                grant.private and grant.admits(found, port) for grant in self.grants
            )
            if not granted and not is_public(ipaddress.ip_address(found)):
                raise proxy.ConnectionDenied("leads to a private address; see --allow-private-host")
        return addresses

    def _own_ports(self) -> dict[int, list[str]]:
        """Granted ports on this machine's loopback. Clients skip a proxy for loopback, so these are forwarded."""
        return {
            grant.ports[0]: ["127.0.0.1", "::1"] if grant.hosts == "localhost" else ["127.0.0.1"]
            for grant in self.grants
            if grant.private and len(grant.ports) == 1 and str(grant.hosts).removesuffix("/32") in _OWN
        }

    @cached_property
    def _bundle(self) -> bytes:
        return tls.trusted(self.ca_file).encode()
