"""The ways in which a provider says no, and whether trying again can help.

An agent can get its own words quoted in an error. So words never say whose fault a failure is; `retries` finds out.
"""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bench.core.errors import Fault
from bench.core.text import clip, printable
from bench.network.json_values import dig, parse

_QUOTA = re.compile("insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|credit balance is too")
_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|maximum context length|context (window|size|length)|prompt is too long"
)
_REFUSAL = re.compile("invalid_request|invalid_prompt|content_filter|content_policy|flagged")  # with no status to go by
_DELAY = re.compile(r'(?:try again in|retry in|retry after|"retry_?(?:delay|after)(\w*)":) ?"?(\d[\d.hm]* ?[a-z]*)')
_SECONDS = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600}  # by the start of a unit's name

# How a reply may end, in the words of any server. Any other reason means that the server gave up on it.
CUT_OFF = ("length", "model_length", "max_tokens", "max_output_tokens")
FILTERED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive")
CONTEXT_FULL = "model_context_window_exceeded"
_FINISHED = (
    "stop end_turn stop_sequence eos eos_token tool_calls tool_call function_call tool_use pause_turn compaction"
)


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
        self.late = False  # we hung up, so the provider may have gone on and billed it
        self.outage = False  # a known-good request failed too

    @property
    def billed(self) -> Any:
        """The `usage` of a reply that was made and then found to be of no use."""
        return dig(parse(self.body), "usage")


def outage(detail: str) -> Failure:
    return Failure("provider_error", detail, retry=True)


def finish_reason(value: Any) -> str:
    """Why a reply ended, as the reply or one of its events says. Empty if it does not say."""
    reply = dig(value, "response") or dig(value, "delta") or value
    reason = dig(reply, "choices", 0, "finish_reason") or dig(reply, "stop_reason")
    if dig(reply, "status") in ("incomplete", "failed", "cancelled"):
        reason = dig(reply, "incomplete_details", "reason") or reply["status"]
    return str(reason or "").lower()


def error_in(value: Any) -> Any:
    """The error in a reply or an event, wherever this kind of server puts it. Some do so under status 200."""
    if "error" in (dig(value, "object"), dig(value, "type")):
        return dig(value, "error") or value
    reason = "failed" if dig(value, "type") == "response.failed" else finish_reason(value)
    known = reason in ("", CONTEXT_FULL, *CUT_OFF, *FILTERED, *_FINISHED.split())
    aborted = None if known else f"the server ended the reply with the reason {reason[:80]!r}"
    return dig(value, "error") or dig(value, "choices", 0, "error") or dig(value, "response", "error") or aborted


def is_empty(value: Any) -> bool:
    """Whether a whole reply, in any API, holds nothing at all and gives no reason for that."""
    message = dig(value, "choices", 0, "message")
    blank = isinstance(message, dict) and not any(part for name, part in message.items() if name != "role")
    nothing = blank or [] in (dig(value, "output"), dig(value, "content"))
    return nothing and finish_reason(value) not in (CONTEXT_FULL, *CUT_OFF, *FILTERED)


def empty(body: bytes) -> Failure:
    failure = outage("the reply is empty")
    failure.body = body
    return failure


def classify(status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """What this reply means, if the provider is otherwise up. `headers` has its names in lower case."""
    value, text = parse(body), body[:100_000].decode(errors="replace")
    error = error_in(dig(value, 0) if isinstance(value, list) else value) or value  # Gemini sends a list
    message = dig(error, "message") or (error if isinstance(error, str) else text)
    words = f"{dig(error, 'type')} {dig(error, 'code')} {message}".lower()
    detail = f"HTTP {status}: {message}"
    code = dig(error, "code")
    if status < 300 and isinstance(code, int) and 400 <= code < 600:
        status = code  # the real one
    if status < 300:
        status = 400 if _REFUSAL.search(words) or _OVERFLOW.search(words) else 502
    reason, wait, retry = "provider_error", _wait(headers, text), False
    refused = 400 <= status < 500 and status not in (401, 402, 408, 409, 429)
    if 300 <= status < 400:
        place = headers.get("location", "").partition("?")[0]
        detail, status = f"HTTP {status}: redirected to {place}, where the key will not be sent", 502
    elif status == 413 or ((refused or status == 500) and _OVERFLOW.search(words)):
        reason = "context_overflow"
    elif refused and headers.get("x-should-retry") != "true":
        reason = "request_refused"
    elif not _QUOTA.search(words):
        usual = status in (408, 409, 429) or status >= 500 or (status == 402 and wait is not None)
        retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usual)
    failure = Failure(reason, detail, status=status, retry=retry, wait=wait)
    failure.body = body
    return failure


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            number = float(headers.get(name, ""))
            if math.isfinite(number):
                return max(number * unit, 0)
    with suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(headers.get("retry-after", "")):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
    if delay := _DELAY.search(body.lower()):
        parts = re.findall(r"(\d{1,9}(?:\.\d+)?) ?([a-z]*)", delay[2])
        implied = 0.001 if delay[1] == "_ms" else 1
        return sum(float(number) * _SECONDS.get(unit[:3], implied) for number, unit in parts)
    return None
