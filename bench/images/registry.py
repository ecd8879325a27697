"""`image pull`: the OCI distribution protocol, with tokens, indexes and every digest checked."""

import errno
import http.client
import json
import os
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from bench.core.errors import InputError
from bench.core.text import read_json
from bench.images import names, oci
from bench.images.archive import MAX_JSON_BYTES, parse_json
from bench.images.image import Image
from bench.images.store import ImageStore, Transaction
from bench.network import transport
from bench.network.hosts import is_loopback

TIMEOUT = 60
WAITS = (1, 4, 15)  # seconds before each further try

_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)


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
        context = transport.context(ca_file)
        self._opener = build_opener(HTTPSHandler(context=context), ProxyHandler({} if self._local else None))

    def image(self, transaction: Transaction) -> Image:
        reference = self._name.reference
        if ":" in reference:
            manifest = oci.document(self._fetch, "manifests", reference, self._name)
        else:
            with self._fetch("manifests", reference) as reply:
                manifest = parse_json(reply.read(MAX_JSON_BYTES), self._name)
        return oci.take(transaction, manifest, self._fetch, self._name)

    @contextmanager
    def _fetch(self, kind: str, reference: str) -> Iterator[BinaryIO]:
        try:
            with self._patiently(f"/v2/{self._name.repository}/{kind}/{reference}") as reply:
                if (size := int(reply.headers.get("Content-Length") or 0)) > 10**6:
                    self._notice(f"  layer {reference[7:19]}: {size / 1e6:.0f} MB")
                yield reply
        except HTTPError as error:
            error.close()
            raise InputError(self._name, self._explain(error)) from None
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, OSError) and (
                error.filename or error.errno == errno.ENOSPC
            ):  # the store's, not the network's
                raise
            cause = getattr(error, "reason", error)
            remedy = "give its CA with --ca-file" if isinstance(cause, ssl.SSLCertVerificationError) else _OFFLINE
            raise InputError(self._name, f"cannot be fetched from {self._host} ({cause}); {remedy}") from None

    def _patiently(self, path: str) -> http.client.HTTPResponse:
        for wait in WAITS:
            try:
                return self._authorized(path)
            except HTTPError as error:
                if error.code != 429 and error.code < 500:
                    raise
                error.close()
            time.sleep(wait)
        return self._authorized(path)

    def _authorized(self, path: str) -> http.client.HTTPResponse:
        """Any request may be challenged, since a token can expire during a long pull."""
        try:
            return self._get(f"{self._scheme}://{self._host}{path}", self._authorization)
        except HTTPError as error:
            if error.code != 401 or urlsplit(error.url).netloc != self._host:
                raise
            error.close()
            self._authorization = self._answer(error.headers.get("WWW-Authenticate", ""))
        except OSError as error:
            cause = getattr(error, "reason", error)
            if not self._local or self._scheme == "http" or isinstance(cause, ssl.SSLCertVerificationError):
                raise
            self._scheme = "http"
            return self._authorized(path)
        return self._get(f"{self._scheme}://{self._host}{path}", self._authorization)

    def _answer(self, challenge: str) -> str:
        login = _login(self._name.registry)
        if not challenge.lower().startswith("bearer"):
            return login
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = urlsplit(fields["realm"])
        nearby = self._local and is_loopback(realm.hostname or "")
        if realm.scheme != "https" and not (nearby and realm.scheme == "http"):
            raise InputError(self._name, "its registry wants a login sent without TLS; ask who runs it to fix that")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self._name.repository}:pull"}
        with self._get(f"{realm.geturl()}{'&' if realm.query else '?'}{urlencode(query)}", login) as reply:
            granted = json.loads(reply.read(MAX_JSON_BYTES))
        return f"Bearer {granted.get('token') or granted['access_token']}"

    def _get(self, url: str, authorization: str) -> http.client.HTTPResponse:
        request = Request(url, headers={"Accept": _MANIFESTS, "User-Agent": "bench"})
        if authorization:  # layers are often redirected to another company's storage
            request.add_unredirected_header("Authorization", authorization)
        reply: http.client.HTTPResponse = self._opener.open(request, timeout=TIMEOUT)
        return reply

    def _explain(self, error: HTTPError) -> str:
        if error.code in (401, 403):
            return f"{self._host} refused it ({error.code}); check the name, or log in with docker, podman or skopeo"
        if error.code == 404:
            return f"{self._host} does not have it; check the name and the tag"
        return f"{self._host} answered {error.code} {error.reason}; try again later"


_OFFLINE = "try again, or pull it on a connected machine and bring it over with `prepare --bundle`"


def _login(registry: str) -> str:
    """The Authorization header for this registry alone, from where `docker login` and its kin keep it."""
    docker = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")
    path = Path(os.environ.get("REGISTRY_AUTH_FILE") or docker)
    with suppress(AttributeError):
        for place, entry in (read_json(path).get("auths", {}) if path.is_file() else {}).items():
            host = place.split("//")[-1].partition("/")[0].replace("index.docker.io", names.HUB)
            if host == registry and re.fullmatch("[A-Za-z0-9+/=]+", entry.get("auth", "")):
                return f"Basic {entry['auth']}"
    return ""
