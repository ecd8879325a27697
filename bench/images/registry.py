"""`image pull`: the OCI distribution protocol, with tokens, indexes and every digest checked."""

import http.client
import io
import json
import re
import ssl
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, ProxyHandler, Request, build_opener

from bench.core.errors import InputError
from bench.images import login, names, oci
from bench.images.archive import MAX_JSON_BYTES, parse_document
from bench.images.image import Image
from bench.images.store import ImageStore, Transaction
from bench.network import transport
from bench.network.hosts import is_loopback
from bench.workspace.blobs import CHUNK

TIMEOUT = 60
WAITS = (1, 4, 15)  # seconds before each further try; one that brought more data starts them again

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)
_DROPPED = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError, http.client.HTTPException)
_OFFLINE = "try again, or pull it on a connected machine and bring it over with `prepare --bundle`"


def pull(store: ImageStore, name: str, ca_file: Path | None, notice: Callable[[str], None]) -> Image:
    """Layers that the store has are not fetched again."""
    with store.adding() as transaction, oci.well_formed(name):
        image = _Registry(names.parse(name), ca_file, notice).image(transaction)
        transaction.image(name, image)
    return image


class _Registry:
    def __init__(self, name: names.Name, ca_file: Path | None, notice: Callable[[str], None]) -> None:
        self._name, self._notice, self._authorization = name, notice, ""
        self._host = "registry-1.docker.io" if name.registry == names.HUB else name.registry
        # On loopback, as for Docker, a registry may do without TLS.
        self._scheme, self._local = "https", is_loopback(urlsplit(f"//{self._host}").hostname or "")
        self._reached = False  # whether it has answered at all
        tls, proxy = HTTPSHandler(context=transport.context(ca_file)), ProxyHandler({} if self._local else None)
        self._opener = build_opener(tls, proxy, _Redirects())

    def image(self, transaction: Transaction) -> Image:
        reference = self._name.reference
        if ":" in reference:
            manifest = oci.document(self._fetch, "manifests", reference, self._name)
        else:
            with self._fetch("manifests", reference) as reply:
                manifest = parse_document(reply.read(MAX_JSON_BYTES), self._name)
        return oci.take(transaction, manifest, self._fetch, self._name)

    def _fetch(self, kind: str, reference: str) -> BinaryIO:
        return io.BufferedReader(_Reader(self._chunks(kind, reference)), CHUNK)

    def _chunks(self, kind: str, reference: str) -> Generator[bytes, None, None]:
        """A download that breaks off goes on from where it was."""
        received, waits = 0, list(WAITS)
        while True:
            try:
                with self._authorized(f"/v2/{self._name.repository}/{kind}/{reference}", received) as reply:
                    if not received and (size := reply.length or 0) > 10**6:
                        self._notice(f"  layer {reference[7:19]}: {size / 1e6:.0f} MB")
                    skip = 0 if reply.status == 206 else received  # not every server honours a range
                    while chunk := reply.read(CHUNK):
                        new, skip = chunk[skip:], max(skip - len(chunk), 0)
                        if new:
                            received, waits = received + len(new), list(WAITS)
                            yield new
                    _require_end(reply)
                return
            except (OSError, http.client.HTTPException) as error:
                if isinstance(error, HTTPError):
                    error.close()
                if not waits or not self._is_transient(error):
                    raise InputError(self._name, self._explain(error)) from None
            time.sleep(waits.pop(0))

    def _is_transient(self, error: Exception) -> bool:
        """A registry that cannot be reached in the first place is not waited for: the machine may be offline."""
        if isinstance(error, HTTPError):
            return error.code in (408, 429) or error.code >= 500
        cause = _cause(error)
        return isinstance(cause, _DROPPED) or (self._reached and not isinstance(cause, ssl.SSLCertVerificationError))

    def _authorized(self, path: str, start: int) -> http.client.HTTPResponse:
        """Any request may be challenged, since a token can expire during a long pull."""
        try:
            return self._ask(path, start)
        except HTTPError as error:
            if error.code != 401 or _origin(error.url) != _origin(f"{self._scheme}://{self._host}"):
                raise
            error.close()
            self._authorization = self._answer(error.headers.get("WWW-Authenticate", ""))
        return self._ask(path, start)

    def _ask(self, path: str, start: int) -> http.client.HTTPResponse:
        """The scheme that is answered first stays, so a dropped connection never turns TLS off."""
        if not self._reached:
            self._scheme = "https"
            try:
                return self._get(f"https://{self._host}{path}", self._authorization, start)
            except OSError as error:
                untrusted = isinstance(_cause(error), ssl.SSLCertVerificationError)
                if self._reached or not self._local or untrusted:
                    raise
                self._scheme = "http"
        return self._get(f"{self._scheme}://{self._host}{path}", self._authorization, start)

    def _answer(self, challenge: str) -> str:
        basic = login.authorization(self._name)
        if not challenge.lower().startswith("bearer"):
            return basic
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = urlsplit(fields["realm"])
        nearby = self._local and is_loopback(realm.hostname or "")
        if realm.scheme != "https" and not (nearby and realm.scheme == "http"):
            raise InputError(self._name, "its registry wants a login sent without TLS; ask who runs it to fix that")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self._name.repository}:pull"}
        with self._get(f"{realm.geturl()}{'&' if realm.query else '?'}{urlencode(query)}", basic) as reply:
            data = reply.read(MAX_JSON_BYTES)
            _require_end(reply)
        granted = json.loads(data)
        return f"Bearer {granted.get('token') or granted['access_token']}"

    def _get(self, url: str, authorization: str, start: int = 0) -> http.client.HTTPResponse:
        request = Request(url, headers={"Accept": _MANIFESTS, "User-Agent": "bench"})
        if start:
            request.add_header("Range", f"bytes={start}-")
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        try:
            reply: http.client.HTTPResponse = self._opener.open(request, timeout=TIMEOUT)
        except HTTPError:
            self._reached = True
            raise
        self._reached = True
        return reply

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, HTTPError):
            cause = _cause(error)
            remedy = "give its CA with --ca-file" if isinstance(cause, ssl.SSLCertVerificationError) else _OFFLINE
            return f"cannot be fetched from {self._host} ({cause}); {remedy}"
        if error.code in (401, 403):
            return f"{self._host} refused it ({error.code}); check the name, or log in with docker, podman or skopeo"
        if error.code == 404:
            return f"{self._host} does not have it; check the name and the tag"
        return f"{self._host} answered {error.code} {error.reason}; try again later"


class _Redirects(HTTPRedirectHandler):
    """A login follows a redirect only within its server. Layers are often redirected to another company's storage."""

    def redirect_request(self, req: Request, *rest: Any) -> Request | None:
        moved = super().redirect_request(req, *rest)
        authorization = req.get_header("Authorization")
        if moved and authorization and _origin(moved.full_url) == _origin(req.full_url):
            moved.add_unredirected_header("Authorization", authorization)
        return moved


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._rest or next(self._chunks, b"")
        count = min(len(chunk), len(buffer))
        buffer[:count], self._rest = chunk[:count], chunk[count:]
        return count

    def close(self) -> None:
        self._chunks.close()
        super().close()


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _cause(error: Exception) -> object:
    return error.reason if isinstance(error, URLError) else error


def _require_end(reply: http.client.HTTPResponse) -> None:
    """Reading a given amount takes a closed connection for the end of the body."""
    if reply.length:
        raise ConnectionResetError("the connection was dropped")
