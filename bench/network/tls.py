"""The little that the proxy knows of TLS: the server name in a client's hello, and whom the operator trusts."""

import os
import re
from io import BufferedReader, BytesIO
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import read_text
from bench.network.serving import Malformed

MAX_HELLO_BYTES = 64 << 10
_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = b"\x16\x03", b"\x01", b"\0\0"
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\\s]+-----END CERTIFICATE-----")


def read_hello(reader: BufferedReader) -> tuple[bytes, list[str]]:
    """The bytes of a ClientHello, which may span records, and every server name in it."""
    raw, message = b"", b""
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        header = reader.read(5)
        if not header and not raw:
            raise ConnectionAbortedError("closed before it sent anything")
        if len(header) < 5 or not header.startswith(_HANDSHAKE) or len(raw) > MAX_HELLO_BYTES:
            raise Malformed("a tunnel must carry TLS")
        record = reader.read(int.from_bytes(header[3:]))
        raw, message = raw + header + record, message + record
    if not message.startswith(_CLIENT_HELLO):
        raise Malformed("a tunnel must start with a TLS hello")
    hello = _field(BytesIO(message[1:]), 3)
    hello.read(2 + 32)  # the version and the random
    for width in (1, 2, 1):  # the session, the ciphers and the compressions
        _field(hello, width)
    extensions, names = _field(hello, 2), []
    while kind := extensions.read(2):
        extension = _field(extensions, 2)
        if kind == _SERVER_NAME:
            entries = _field(extension, 2)
            while entries.read(1):
                names.append(_field(entries, 2).read().decode("latin-1").lower().removesuffix("."))
    return raw, names


def _field(stream: BytesIO, width: int) -> BytesIO:
    """The next value, whose length is in the `width` bytes before it."""
    length = stream.read(width)
    value = stream.read(int.from_bytes(length))
    if len(length) < width or len(value) < int.from_bytes(length):
        raise Malformed("the TLS hello is malformed")
    return BytesIO(value)


def certificates(path: Path) -> str:
    """The certificates in a PEM file, and nothing else: such a file may hold a private key too."""
    found = _CERTIFICATE.findall(read_text(path))
    if not found:
        raise InputError(path, "holds no PEM certificate; convert it with `openssl x509 -inform der`")
    return "\n".join(found) + "\n"


def trusted(ca_file: Path | None) -> str:
    """What this machine trusts, and the operator's own CA, as one bundle."""
    bundles = [Path(path) for path in (os.environ.get("SSL_CERT_FILE", ""), *_SYSTEM_BUNDLES) if os.path.isfile(path)]
    return "".join(certificates(path) for path in (*bundles[:1], ca_file) if path)
