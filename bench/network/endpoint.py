"""Where a model is served, and with which key. The key lives here and in the requests that leave the harness."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.core.errors import InputError, named, suggest
from bench.core.option import split_secret

PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
_OUR_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "accept-encoding", "connection")
_VENDORS = {"OPENAI": "https://api.openai.com/v1", "ANTHROPIC": "https://api.anthropic.com"}


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str  # without its query
    key: str = field(default="", repr=False)
    api: str | None = None  # a key of PATHS; None: whichever the server has
    ca_file: Path | None = None
    query: str = ""
    key_env: str = "OPENAI_API_KEY"  # named in error messages
    extra_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # for a gateway

    @classmethod
    def of(
        cls,
        model: str,
        base_url: str | None = None,
        key_env: str | None = None,
        api: str | None = None,
        ca_file: Path | None = None,
        where: str = "--",
        headers: Sequence[str] = (),
    ) -> Endpoint:
        """Fill in the rest from the usual variables. `where` starts each setting's name: "--judge-", "FILE: "."""
        if not model.strip() or not model.isprintable():
            raise InputError(named(where, "model"), "is empty or not one line; give the name that the server knows")
        if api and api not in PATHS:
            raise InputError(named(where, "api"), f"{api!r} is unknown; {suggest(api, PATHS)}")
        vendor = "ANTHROPIC" if api == "messages" or (not api and _is_anthropic(model, base_url)) else "OPENAI"
        url = base_url or os.environ.get(f"{vendor}_BASE_URL") or _VENDORS[vendor]
        base, query = _split(url.strip(), named(where, "base_url") if base_url else f"${vendor}_BASE_URL")
        azure = _is_azure(base, query) and os.environ.get("AZURE_OPENAI_API_KEY")
        variable = key_env or ("AZURE_OPENAI_API_KEY" if azure else f"{vendor}_API_KEY")
        key = os.environ.get(variable, "").strip()
        if key_env and not key:
            # What was given may be the key itself.
            shown = key_env if re.fullmatch("[A-Z_][A-Z0-9_]*", key_env) else "that variable"
            problem = f"{shown} is not set; give the name of the variable that holds the key"
            raise InputError(named(where, "key_env"), problem)
        if not key and base.removesuffix("/v1") == _VENDORS[vendor].removesuffix("/v1"):
            problem = f"is not set; set it, or name your own server with {named(where, 'base_url')}"
            raise InputError(f"${variable}", problem)
        if not re.fullmatch("[!-~]*", key):
            raise InputError(f"${variable}", "holds a space, a line break or a character outside ASCII; copy it again")
        api = "messages" if vendor == "ANTHROPIC" else api
        return cls(model.strip(), base, key, api, ca_file, query, variable, _headers(headers, named(where, "header")))

    @property
    def apis(self) -> tuple[str, ...]:
        """Those to try, in order. OpenAI's recent models take tools together with reasoning only on Responses."""
        if self.api:
            return (self.api,)
        return ("responses", "chat") if self.base_url == _VENDORS["OPENAI"] else tuple(PATHS)

    @property
    def config(self) -> dict[str, Any]:
        return {"model": self.model, "base_url": self.base_url} | ({"api": self.api} if self.api else {})

    def url(self, path: str, query: str = "") -> str:
        # By convention, Anthropic's base URLs leave out the version and OpenAI's have it.
        versioned = path.startswith(PATHS["messages"]) and not self.base_url.endswith("/v1")
        query = "&".join(filter(None, (self.query, query)))
        return self.base_url + ("/v1" if versioned else "") + path + (f"?{query}" if query else "")

    @property
    def secrets(self) -> tuple[str, ...]:
        """The key, and each header's last word, as in "Bearer TOKEN". Hiding a plain word would garble replies."""
        words = [value.split()[-1] for _, value in self.extra_headers]
        return (self.key, *(word for word in words if not re.fullmatch("[A-Za-z][a-z]{0,15}", word)))

    def headers(self, path: str) -> dict[str, str]:
        anthropic = path.startswith(PATHS["messages"])
        headers = {"anthropic-version": "2023-06-01"} if anthropic else {}
        if not self.key:
            return headers
        if anthropic:
            headers["x-api-key"] = self.key
        if not anthropic and _is_azure(self.base_url, self.query):
            headers["api-key"] = self.key
        elif not (anthropic and self.base_url.startswith(_VENDORS["ANTHROPIC"])):  # others want this on every path
            headers["authorization"] = f"Bearer {self.key}"
        return headers

    def hide(self, data: bytes) -> bytes:
        """Servers quote the key, above all when they refuse it. A word like "none" or "ollama" is no secret."""
        for secret in self.secrets:
            if len(secret) >= 8:
                data = data.replace(secret.encode(), b"[key]").replace(secret.replace("/", "\\/").encode(), b"[key]")
        return data


def _headers(given: Sequence[str], where: str) -> tuple[tuple[str, str], ...]:
    """A name alone takes its value from a variable: X-Team from $X_TEAM. No message quotes what may be a value."""
    headers = {name.lower(): value for name, value in map(split_secret, given)}
    found = []
    for name, value in headers.items():
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name) or name in _OUR_HEADERS:
            raise InputError(where, f"expected NAME=VALUE or NAME, for any header but {', '.join(_OUR_HEADERS)}")
        variable = name.upper().replace("-", "_")
        text = (os.environ.get(variable, "") if value is None else value).strip()
        if not text:
            raise InputError(where, "a header has no value; give NAME=VALUE, or export it as X_TEAM is for X-Team")
        if not re.fullmatch("[ -~]+", text):
            raise InputError(where, f"{name} holds a line break or a character outside ASCII; copy it again")
        found.append((name, text))
    return tuple(found)


def _is_anthropic(model: str, base_url: str | None) -> bool:
    if base_url:
        return base_url.startswith(_VENDORS["ANTHROPIC"] + "/") or base_url == _VENDORS["ANTHROPIC"]
    if os.environ.get("OPENAI_BASE_URL"):
        return False
    only_anthropic = os.environ.get("ANTHROPIC_BASE_URL") and not os.environ.get("OPENAI_API_KEY")
    return model.startswith("claude") or bool(only_anthropic)


def _is_azure(base: str, query: str) -> bool:
    return "api-version=" in query or (urlsplit(base).hostname or "").endswith(".azure.com")


def _split(url: str, where: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and re.fullmatch("[!-~]+", url)
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid:
        raise InputError(where, "is not a web address; give one such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or re.search("(?i)(key|token|secret|password|sig|code)=", parts.query):
        raise InputError(where, "holds a password or a key, and would be recorded; put the key in a variable instead")
    path = re.sub(f"({'|'.join(PATHS.values())})?/*$", "", parts.path)
    return f"{parts.scheme}://{parts.netloc}{path}", parts.query
