"""Which hosts a sandbox may reach: the operator's grants, and the rule about private addresses."""

from __future__ import annotations

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from bench.core.errors import InputError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

WEB_PORTS = (80, 443)
# The last label starts with a letter: resolvers read 2130706433 and 0x7f.1 as addresses.
_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")


@dataclass(frozen=True)
class Grant:
    hosts: str | Network  # a name, "*.suffix", "*", or a range of addresses
    ports: tuple[int, ...] = WEB_PORTS
    private: bool = False  # the name may lead to a private address

    @classmethod
    def parse(cls, text: str, where: object, *, private: bool = False) -> Grant:
        """`NAME`, `*.SUFFIX`, `*`, an address or a range, each with an optional `:PORT`."""
        with suppress(ValueError):
            host, port = split(text.strip())
            ports = WEB_PORTS if port is None else (port,)
            name = host.removeprefix("*.").encode("idna").decode()
            if host == "*" or _NAME.fullmatch(name):
                wildcard = "*." if host.startswith("*.") else ""
                return cls(host if host.isascii() else wildcard + name, ports, private)
            return cls(ipaddress.ip_network(host, strict=False), ports, private=True)
        shown = text.rpartition("@")[2]  # a pasted URL may hold a password
        raise InputError(
            where, f"{shown!r} is not a host; give NAME, *.SUFFIX or an address, with :PORT if you need it"
        )

    def __str__(self) -> str:
        return f"{self.hosts} port {' and '.join(map(str, self.ports))}" + (", private" if self.private else "")

    def admits(self, host: str, port: int) -> bool:
        """`host` is as `split` gives it."""
        if port not in self.ports:
            return False
        literal = address(host)
        if not isinstance(self.hosts, str):
            return literal is not None and literal in self.hosts
        if literal is not None:
            return self.hosts == "*"
        return _NAME.fullmatch(host) is not None and self._has_name(host)

    def covers(self, asked: Grant) -> bool:
        """Whether this gives all that a task asks for. Of the two web ports, either will do."""
        if not set(asked.ports) & set(self.ports):
            return False
        if isinstance(asked.hosts, str):
            return self._has_name(asked.hosts)
        return all(self.admits(str(asked.hosts[end]), self.ports[0]) for end in (0, -1))

    def _has_name(self, name: str) -> bool:
        own = self.hosts
        return isinstance(own, str) and (name.endswith(own[1:]) if own.startswith("*") else name == own)


def split(authority: str) -> tuple[str, int | None]:
    """A host, in lower case and without brackets or a final dot, and its port. Raises ValueError."""
    match = re.fullmatch(r"\[([^\]%]+)\](?::([0-9]{1,5}))?|([^:%]+)(?::([0-9]{1,5}))?|([0-9a-fA-F:./]+)", authority)
    if not match:
        raise ValueError(authority)
    port = match[2] or match[4]
    if port and not 0 < int(port) < 65536:
        raise ValueError(authority)
    return (match[1] or match[3] or match[5]).lower().removesuffix("."), int(port) if port else None


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_public(found: Address) -> bool:
    """An IPv6 address that carries an IPv4 one is judged by that."""
    if isinstance(found, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(found.packed[12:]) if found in _NAT64 else found.ipv4_mapped or found.sixtofour
        return is_public(carried) if carried else found in _GLOBAL_UNICAST and found.is_global
    return found.is_global and not found.is_multicast


def is_loopback(host: str) -> bool:
    literal = address(host)
    return literal.is_loopback or literal.is_unspecified if literal else f".{host}".endswith(".localhost")
