"""What a YAML scalar's text stands for, as PyYAML reads it. A ValueError says what is wrong with one."""

import re
from datetime import date, datetime
from typing import Any

_WORDS = {"~": None, "null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_ESCAPE = re.compile(
    r"\\\n\s*|\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)|\s+", re.ASCII
)
_ESCAPES = dict(zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True))
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,3999})")
_FLOAT = re.compile(r"[-+]?(0|[1-9][0-9]*)\.[0-9]+(e[-+][0-9]+)?|-?\.inf|\.nan")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{6})?([-+]\d\d:\d\d)?)?", re.ASCII)
# The other spellings that PyYAML does not take for text. It writes none, and YAML's versions do not agree on them.
_AMBIGUOUS = re.compile(
    r"""
      [-+]? (0b[01_]+ | 0x[\da-fA-F_]+ | 0[0-7_]+ | [1-9][\d_]*(:[0-5]?\d)* | \.(inf|Inf|INF))
    | [-+]? \d[\d_]* (\.[\d_]*([eE][-+]\d+)? | (:[0-5]?\d)+\.[\d_]*) | \.\d[\d_]*([eE][-+]\d+)? | \.(NaN|NAN)
    | \d{4}-\d\d?-\d\d? ([Tt]|[ \t]+) \d\d?:\d\d:\d\d (\.\d*)? ([ \t]*(Z|[-+]\d\d?(:\d\d)?))?
    | << | =
    """,
    re.VERBOSE | re.ASCII,
)


def value(token: str) -> Any:
    """The token may span lines, and still has its quotes."""
    if token[0] == '"':
        return _ESCAPE.sub(_unescaped, token[1:-1])
    if token[0] == "'":
        return _unwrapped(token[1:-1]).replace("''", "'")
    if re.match(r"[|>@`,\]}#&*!%]|[-?:](?!\S)", token):
        raise ValueError(f"a value cannot start with {token[:2].strip()!r} here; put it in quotes")
    text = _unwrapped(token)
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.title()):
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text.replace(".inf", "inf").replace(".nan", "nan"))
    if _MOMENT.fullmatch(text):
        return moment(text)
    if _AMBIGUOUS.fullmatch(text):
        raise ValueError(f"{text[:40]} may be a number, a date or text; put it in quotes, or write it plainly")
    return text


def moment(text: str) -> date:
    return (datetime if ":" in text else date).fromisoformat(text)


def _unwrapped(text: str) -> str:
    return re.sub(r"[ \t\n]+", lambda match: _folded(match[0]), text)


def _folded(space: str) -> str:
    """One line break is a space, and each further one is kept."""
    return space if "\n" not in space else "\n" * (space.count("\n") - 1) or " "


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    if code is None:
        return "\n" * (match[0].count("\n") - 1) if match[0][0] == "\\" else _folded(match[0])
    if len(code) > 1 and not 0xD800 <= int(code[1:], 16) <= 0xDFFF:
        return chr(int(code[1:], 16))
    if code not in _ESCAPES:
        raise ValueError(f"\\{code} is no escape; double the backslash, or use single quotes")
    return _ESCAPES[code]
