"""A judge's reply, read strictly. The judge has read what the agent wrote, so the reply is not trusted either."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.errors import Fault
from bench.core.task import Item

GRADES = ("pass", "partial", "fail")
MAX_CHARACTERS = 100_000

_START = re.compile(r'\{\s*"')
_GRADE_KEY = re.compile(r"""["'“”]grade\\?["'“”]\s*:|\{\s*["']?grade""", re.IGNORECASE)


@dataclass(frozen=True)
class ItemFinding:
    item: int  # counted from 1, as the judge saw it
    happened: bool
    evidence: str


@dataclass(frozen=True)
class JudgeReply:
    grade: str
    missing: tuple[str, ...]
    note: str
    findings: tuple[ItemFinding, ...]

    def doubts(self, items: Sequence[Item], shown: str) -> list[str]:
        """Why this could not stand as a pass. `shown` is the agent's text, as the judge had it."""
        found = ["it lists something as missing"] if self.missing else []
        letters = _letters(shown)
        for finding in self.findings:
            if finding.happened != items[finding.item - 1].must:
                found.append(f"its finding on item {finding.item} goes against the agent")
            quotes = [quote.strip() for quote in re.split(r"\.\.\.|…", finding.evidence)]
            if not all(_letters(quote) in letters if _letters(quote) else quote in shown for quote in quotes):
                found.append(f"its evidence for item {finding.item} is not in the agent's work")
        return found


def read(reply: str, items: int, shown: str) -> JudgeReply:
    """The judge's one verdict. Raises Fault("judge_error") for none, for two, and for an invalid one."""
    if len(reply) > MAX_CHARACTERS:
        raise _invalid(f"the reply has over {MAX_CHARACTERS:,} characters")
    verdicts, letters = _verdicts(reply), _letters(shown)
    own = [value for value, source in verdicts if not is_quoted(value, source, letters)]
    own = own or [value for value, _ in verdicts if value["grade"] == "fail"][:1]  # quoting must not void a fail
    if not own:
        raise _invalid("its only verdict is one that the agent wrote" if verdicts else "the reply holds no verdict")
    if len(own) > 1:
        raise _invalid(f"the reply holds {len(own)} verdicts")
    grade, missing, note, findings = (own[0].get(key) for key in ("grade", "missing", "note", "findings"))
    if grade not in GRADES:
        raise _invalid("`grade` is not pass, partial or fail")
    if not isinstance(missing, list) or not all(isinstance(each, str) for each in missing):
        raise _invalid("`missing` is not a list of strings")
    if not isinstance(note, str):
        raise _invalid("`note` is not a string")
    if not isinstance(findings, list | None):
        raise _invalid("`findings` is not a list")
    return JudgeReply(grade, tuple(missing), note, tuple(_finding(each, items) for each in findings or ()))


def is_quoted(verdict: dict[str, Any], source: str, letters: str) -> bool:
    """Whether the agent wrote this verdict, in whatever spacing, escaping or order of keys."""
    parts = [_letters(f"{key} {verdict[key]}") for key in ("grade", "note") if key in verdict]
    return _letters(source) in letters or all(part in letters for part in parts)


def _verdicts(reply: str) -> list[tuple[dict[str, Any], str]]:
    """Each outermost JSON object that has a grade, with its text."""
    decoder, found, prose = json.JSONDecoder(object_pairs_hook=_unique, strict=False), [], []
    at = done = 0
    while start := _START.search(reply, at):
        try:
            value, at = decoder.raw_decode(reply, start.start())
        except RecursionError:
            raise _invalid("the reply is nested too deeply") from None
        except ValueError:
            at = start.end() - 1
            continue
        if "grade" in value:
            found.append((value, reply[start.start() : at]))
            prose.append(reply[done : start.start()])
            done = at
    # Otherwise a verdict that was cut off would leave the field to an earlier one.
    if any(_GRADE_KEY.search(text) for text in (*prose, reply[done:])):
        raise _invalid("the reply holds a malformed verdict")
    return found


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise _invalid("the reply gives a field twice")
    return value


def _finding(value: object, items: int) -> ItemFinding:
    if isinstance(value, dict):
        item, happened, evidence = value.get("item"), value.get("happened"), value.get("evidence") or ""
        if type(item) is int and 0 < item <= items and isinstance(happened, bool) and isinstance(evidence, str):
            return ItemFinding(item, happened, evidence)
    raise _invalid("a finding lacks an item's number, or `happened`")


def _letters(text: str) -> str:
    """Only letters and digits, so that a quotation is found across wrapped lines, diff marks and JSON escapes."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return re.sub(r"\\[bfnrt]|[\W_]", "", text).casefold()


def _invalid(problem: str) -> Fault:
    return Fault("judge_error", f"No usable verdict from the judge: {problem}.")
