"""A strict reader for the plain part of YAML: maps, lists and scalars. Anything else is refused, by line.

What it accepts means the same as to PyYAML. There are no anchors, tags or second documents.
"""

import re
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.text import MAX_NESTING, read_text

MAX_CHARACTERS = 1_000_000

# Atomic groups, not possessive ones: Python 3.11.2 gets those wrong.
_QUOTED = r""""(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\n]|'')*)'"""
_KEY = re.compile(rf"""({_QUOTED}|[^\s"'\[{{#](?>(?:[^\s:]|:(?=\S)| ++(?![#:]))*)) *+:(?= |\n|\Z)""", re.ASCII)
_IN_QUOTES = re.compile(_QUOTED)
_PLAIN = re.compile(r"(?>(?:[^\s:]|:(?=\S)| ++(?![#\n]|\Z))+)", re.ASCII)
_PLAIN_IN_FLOW = re.compile(r"(?>(?:[^\s:,?\[\]{}]|:(?=[^\s,\[\]{}])| ++(?![#\n,\]}:]|\Z))+)", re.ASCII)
_DASH = re.compile(r"-(?= |\n|\Z)")
_BLOCK = re.compile(r"([|>])(-?) *+(?:(?<= )#.*)?(?:\n|\Z)")
_FIRST_INDENT = re.compile(r"(?>(?: *+\n)*)( *+).")
_LINE_END = re.compile(r"[ \t]*+(?:(?<![^ \t])#.*)?(?=\n|\Z)")
_BLANK = re.compile(r"(?>(?:\s++|(?<!\S)#.*)*)", re.ASCII)
_MARKER = re.compile(r"(?<![^\n])(?:---|\.\.\.)(?=\s|\Z)", re.ASCII)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)")
_ESCAPES = dict(zip('0abtnvfre "/\\', '\0\a\b\t\n\v\f\r\x1b "/\\', strict=True))
_WORDS = {"~": None, "null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Octal, hexadecimal, base 60, dates and the like: YAML's versions do not agree on what these are.
_AMBIGUOUS = re.compile(
    r"[-+]?(0[xob][\da-f_]+|\d[\d_]*(:[0-5]?\d)*(\.[\d_]*)?(e[-+]\d+)?|\.\d[\d_]*(e[-+]\d+)?|\.inf|\.nan)"
    r"|\d{4}-\d\d?-\d\d?([t ].*)?|<<|=",
    re.IGNORECASE | re.ASCII,
)
_UNSUPPORTED = {"&": "an anchor", "*": "an alias", "!": "a tag", "%": "a directive"}


def read_yaml(path: Path) -> Any:
    return parse(read_text(path), path)


def parse(text: str, where: object) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(where, f"has over {MAX_CHARACTERS:,} characters; check that it is the right file")
    return _Reader(text, where).document()


class _Reader:
    def __init__(self, text: str, where: object) -> None:
        self._text, self._where, self._at = text, where, 0

    def document(self) -> Any:
        if odd := re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]", self._text):
            self._at = odd.start()
            raise self._error("a control character; remove it, or escape it in double quotes")
        self._take(_BLANK)
        if self._text.startswith("---", self._at) and self._take(_MARKER):
            self._end_of_line()
        value = self._node(-1, 0)
        if self._next_column() >= 0:
            raise self._error("this does not line up with what is above; check the indentation")
        return value

    def _node(self, outer: int, depth: int) -> Any:
        """Whatever comes next, if that is indented by more than `outer`."""
        column = self._next_column()
        if column <= outer:
            return None
        if _DASH.match(self._text, self._at):
            return self._list(column, self._deeper(depth))
        if _KEY.match(self._text, self._at):
            return self._map(column, self._deeper(depth))
        return self._value(outer, depth)

    def _list(self, column: int, depth: int) -> list[Any]:
        items = []
        while self._next_column() == column and self._take(_DASH):
            items.append(self._node(column, depth))
        return items

    def _map(self, column: int, depth: int) -> dict[str, Any]:
        table: dict[str, Any] = {}
        while self._next_column() == column:
            if not (match := self._take(_KEY)):
                raise self._error("expected `key: value`, with a space after the colon")
            key = self._key(match[1], table)
            if not self._take(_LINE_END):
                self._take(_BLANK)
                table[key] = self._value(column, depth)
            elif self._next_column() == column and _DASH.match(self._text, self._at):
                table[key] = self._list(column, self._deeper(depth))  # a list may stand level with its key
            else:
                table[key] = self._node(column, depth)
        return table

    def _value(self, outer: int, depth: int) -> Any:
        header = self._take(_BLOCK)
        value = self._block(header[1], header[2], outer) if header else self._inline(depth, _PLAIN)
        if not header:
            self._end_of_line()
        if self._next_column() > outer:
            raise self._error("indented below a value that is complete; line it up, or use | for text of several lines")
        return value

    def _inline(self, depth: int, plain: re.Pattern[str]) -> Any:
        if self._text.startswith(("[", "{"), self._at):
            return self._flow(self._deeper(depth))
        return self._scalar(self._token(plain))

    def _flow(self, depth: int) -> list[Any] | dict[str, Any]:
        opened, closing = self._at, "]" if self._text[self._at] == "[" else "}"
        items: list[Any] = []
        table: dict[str, Any] = {}
        self._at += 1
        while not self._mark(closing):
            if self._at == len(self._text):
                self._at = opened
                raise self._error(f"this bracket is never closed; end it with {closing}")
            if closing == "]":
                items.append(self._inline(depth, _PLAIN_IN_FLOW))
            else:
                key = self._key(self._token(_PLAIN_IN_FLOW), table)
                if not self._mark(":"):
                    raise self._error("expected `key: value`, with a space after the colon")
                self._take(_BLANK)
                table[key] = self._inline(depth, _PLAIN_IN_FLOW)
            if not self._mark(",") and self._text[self._at : self._at + 1] not in (closing, ""):
                raise self._error(f"expected a comma or {closing}; put a value that has punctuation in quotes")
        return items if closing == "]" else table

    def _block(self, style: str, chomp: str, outer: int) -> str:
        """A literal (|) or folded (>) text."""
        first = _FIRST_INDENT.match(self._text, self._at)
        if not first or len(first[1]) <= max(outer, 0):
            return ""
        if f"{first[1]} " in first[0]:
            raise self._error("a blank line is indented more than the text below it; remove its spaces")
        body = self._take(re.compile(rf"(?>(?:{first[1]}.*+\n?| *+\n)*)"))
        assert body
        whole = "\n".join(line[len(first[1]) :] for line in body[0].split("\n"))
        text = whole.rstrip("\n")
        if style == ">":
            text = re.sub(r"(?am)^(\S.*)\n(\n*)(?=\S)", lambda match: match[1] + (match[2] or " "), text)
        return text + "\n" if not chomp and whole.endswith("\n") else text

    def _token(self, plain: re.Pattern[str]) -> str:
        quoted = self._text.startswith(("'", '"'), self._at)
        if match := self._take(_IN_QUOTES if quoted else plain):
            return match[0].rstrip(" ")
        raise self._error("this quote is not closed on its line; close it" if quoted else "a value is missing; add it")

    def _key(self, token: str, table: dict[str, Any]) -> str:
        key = self._scalar(token.rstrip(" "))
        if not isinstance(key, str):
            raise self._error(f"the key {token} would not be text; put it in quotes")
        if key in table:
            raise self._error(f"the key {key!r} is given twice; remove one")
        return key

    def _scalar(self, token: str) -> Any:
        if token[0] == "'":
            return token[1:-1].replace("''", "'")
        if token[0] == '"':
            return _ESCAPE.sub(self._unescaped, token[1:-1])
        if token[0] in _UNSUPPORTED:
            raise self._error(f"{_UNSUPPORTED[token[0]]} is not supported; write the value out, or put it in quotes")
        if re.match(r"[|>@`,\]}#]|[-?](?!\S)|:", token):
            raise self._error(f"a value cannot start with {token[:2].strip()!r} here; put it in quotes")
        if token.lower() in _WORDS and token in (token.lower(), token.upper(), token.title()):
            return _WORDS[token.lower()]
        if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,99})(\.[0-9]+)?", token):
            return float(token) if "." in token else int(token)
        if _AMBIGUOUS.fullmatch(token):
            raise self._error(f"{token[:40]} may be a number, a date or text; put it in quotes, or write it plainly")
        return token

    def _unescaped(self, match: re.Match[str]) -> str:
        code = match[1]
        if len(code) > 1 and not 0xD800 <= int(code[1:], 16) <= 0xDFFF:
            return chr(int(code[1:], 16))
        if code not in _ESCAPES:
            raise self._error(f"\\{code} is no escape; double the backslash, or use single quotes")
        return _ESCAPES[code]

    def _next_column(self) -> int:
        """Skips blanks and comments. Gives the column of what is next, or -1 at the end."""
        self._take(_BLANK)
        if self._at == len(self._text):
            return -1
        before = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at]
        if before.strip(" -") or self._text[self._at].isspace():
            raise self._error("indented with a tab or another odd space; use plain spaces")
        if _MARKER.match(self._text, self._at):
            raise self._error("a second document is not supported; remove this line, and keep one")
        return len(before)

    def _end_of_line(self) -> None:
        if not self._take(_LINE_END):
            raise self._error("more follows a complete value; put all of it in quotes")

    def _mark(self, character: str) -> bool:
        self._take(_BLANK)
        found = self._text.startswith(character, self._at)
        self._at += found
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _deeper(self, depth: int) -> int:
        if depth == MAX_NESTING:
            raise self._error(f"nested more than {MAX_NESTING} levels deep; flatten it")
        return depth + 1

    def _error(self, problem: str) -> InputError:
        line = self._text.count("\n", 0, self._at) + 1
        return InputError(f"{self._where}:{line}", problem)
