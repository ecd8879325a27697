"""The ways in which a provider says no: whose fault each is, and whether trying again can help."""

import email.utils
import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bench.core.errors import Fault
from bench.core.text import clip, printable

_QUOTA = re.compile("insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|credit balance is too")
_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|maximum context length|context (window|size|length)|prompt is too long"
)
_CONTENT = re.compile("content_filter|content_policy|invalid_prompt|moderation|flagged")
_NO_MODEL = re.compile("model_not_found|not a valid model|invalid model")


class Failure(Fault):
    """No usable reply. The reason is provider_error, context_overflow, request_refused or agent_timeout."""

    def __init__(
        self, reason: str, detail: str, *, status: int = 0, retry: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(reason, printable(" ".join(clip(detail, 600).split())))
        self.status = status  # 0: no HTTP reply came
        self.retry = retry
        self.wait = wait  # that the server asked for
        self.body = b""  # as the server sent it, less the key


def outage(detail: str) -> Failure:
    return Failure("provider_error", detail, retry=True)


def parse(data: bytes) -> Any:
    """JSON, or None for anything else."""
    with suppress(ValueError, RecursionError):
        return json.loads(data)
    return None


def dig(value: Any, *keys: str | int) -> Any:
    """What is at that place in a server's JSON, or None if the shape is otherwise."""
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


def error_in(value: Any) -> Any:
    """The error in a reply or an event, wherever this kind of server puts it. Some do so under status 200."""
    if "error" in (dig(value, "object"), dig(value, "type")):
        return dig(value, "error") or value
    if dig(value, "choices", 0, "finish_reason") == "error" or dig(value, "type") == "response.failed":
        fallback = "the reply ended in an error"
    else:
        fallback = None
    return dig(value, "error") or dig(value, "choices", 0, "error") or dig(value, "response", "error") or fallback


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """`headers` has its names in lower case."""
    value = parse(body)
    error = error_in(value) or value
    message = dig(error, "message") or (error if isinstance(error, str) else body.decode(errors="replace"))
    words = f"{dig(error, 'type')} {dig(error, 'code')} {message}".lower()
    detail = f"HTTP {status}: {message}"
    code = dig(error, "code")
    if status < 300 and isinstance(code, int) and 400 <= code < 600:
        status = code  # the real one
    about_request = status < 500 and status != 429  # an outage may well name the service that is down
    if status < 300:
        status = 400 if "invalid_request" in words else 502
    reason, wait, retry = "provider_error", _wait(headers), False
    if 300 <= status < 400:
        place = headers.get("location", "").partition("?")[0]
        detail, status = f"HTTP {status}: redirected to {place}, where the key will not be sent", 502
    elif _QUOTA.search(words) or _NO_MODEL.search(words):
        pass
    elif status == 413 or (about_request and _OVERFLOW.search(words)):
        reason = "context_overflow"
    elif status in (400, 422) or (about_request and _CONTENT.search(words)):
        reason = "request_refused"
    else:
        usual = status in (408, 409, 429) or status >= 500 or (status == 402 and wait is not None)
        retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usual)
    failure = Failure(reason, detail, status=status, retry=retry, wait=wait)
    failure.body = body
    return failure


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            number = float(headers.get(name, ""))
            if math.isfinite(number):
                return max(number * unit, 0)
    with suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(headers.get("retry-after", "")):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
    return None
