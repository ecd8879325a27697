"""A strict reader for the YAML that people and PyYAML write. Anything else is refused, by line.

What it accepts means the same as to PyYAML: block and flow style, wrapped scalars, `|` and `>`, anchors, `<<`, dates,
and the tags in _TAGS. It refuses other tags, a second document, repeated keys, tabs as indentation, and scalars such
as 010 or 1:30, whose type depends on the version of YAML.
"""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from bench.core.errors import InputError
from bench.core.text import MAX_NESTING, read_text
from bench.formats.securebench import yaml_scalars

MAX_CHARACTERS = 1_000_000  # with each alias written out

# Atomic groups, not possessive ones: Python 3.11.2 gets those wrong.
_QUOTED = r""""(?>(?:[^"\\\n]|\\.)*)"|'(?>(?:[^'\n]|'')*)'"""
_KEY = re.compile(
    rf"""(?>(?:[&!]\S* +)*)({_QUOTED}|[^\s"'\[{{#](?>(?:[^\s:]|:(?=\S)| ++(?!#|:\s))*)) *+:(?= |\n|\Z)""", re.ASCII
)
_IN_QUOTES = re.compile(r""""(?>(?:[^"\\]|\\.)*)"|'(?>(?:[^']|'')*)'""", re.DOTALL)
_PLAIN = re.compile(r"(?>(?:[^\s:]|:(?=\S)| ++(?![#\n]|:\s|\Z))+)", re.ASCII)
_PLAIN_IN_FLOW = re.compile(r"(?>(?:[^\s:,?\[\]{}]|:(?=[^\s,\[\]{}])| ++(?![#\n,\]}]|:\s|\Z))+)", re.ASCII)
_WRAP = re.compile(r"(?>(?: *+\n)+)( *+)(?!#)")
_DASH = re.compile(r"-(?= |\n|\Z)")
_QUESTION = re.compile(r"\?(?= |\n|\Z)")  # before a key that is too long for one line
_COLON = re.compile(r" *+:(?= |\n|\Z)")
_MERGE = re.compile(r"<<(?= *+:\s)")
_PROPERTY = re.compile(r"(&[\w-]+|!\S*)(?=\s|\Z)", re.ASCII)
_ALIAS = re.compile(r"\*([\w-]+)", re.ASCII)
_BLOCK = re.compile(r"([|>])([1-9]?[-+]?|[-+][1-9]) *+(?:(?<= )#.*)?(?:\n|\Z)")
_FIRST_INDENT = re.compile(r"(?>(?: *+\n)*)( *+).")
_LINE_END = re.compile(r"[ \t]*+(?:(?<![^ \t])#.*)?(?=\n|\Z)")
_BLANK = re.compile(r"(?>(?:\s++|(?<!\S)#.*)*)", re.ASCII)
_MARKER = re.compile(r"(?<![^\n])(?:---|\.\.\.)(?=\s|\Z)", re.ASCII)
_END = re.compile(r"(?<![^\n])\.\.\.(?=\s|\Z)" + _BLANK.pattern + r"\Z", re.ASCII)
# The tags that PyYAML writes for plain data: what each stands before, and what is made of that.
_TAGS: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "!!binary": (str, base64.b64decode),
    "!!set": (dict, set),
    "!!timestamp": (str, yaml_scalars.moment),
    "!!python/tuple": (list, list),
}
_NO_PAIR = "expected `key: value`, with a space after the colon"
_OVERINDENTED = "indented below a value that is complete; line it up, or use | for text of several lines"


class _Anchor(NamedTuple):
    value: Any
    characters: int
    levels: int


def read_yaml(path: Path) -> Any:
    return parse(read_text(path), path)


def parse(text: str, where: object) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(where, f"has over {MAX_CHARACTERS:,} characters; check that it is the right file")
    return _Reader(text, where).document()


class _Reader:
    def __init__(self, text: str, where: object) -> None:
        self._text, self._where, self._at = text, where, 0
        self._anchors: dict[str, _Anchor] = {}
        self._repeated = 0  # the characters that aliases have stood for
        self._deepest = 0

    def document(self) -> Any:
        if odd := re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]", self._text):
            self._at = odd.start()
            raise self._error("a control character; remove it, or escape it in double quotes")
        self._take(_BLANK)
        started = self._text.startswith("---", self._at) and self._take(_MARKER)
        value = self._node(-1, 0, begun=bool(started))
        if self._next_column() >= 0:
            raise self._error("this does not line up with what is above; check the indentation")
        return value

    def _node(self, outer: int, depth: int, begun: bool = False, level: bool = False) -> Any:
        """Whatever comes next, if that is indented by more than `outer`. A list may also be `level` with it.

        `begun`: this line has a key or an anchor already, so no list or map starts on it.
        """
        if begun and not self._take(_LINE_END):
            self._take(_BLANK)
        else:
            column = self._next_column()
            if _DASH.match(self._text, self._at) and (column > outer or (level and column == outer)):
                return self._list(column, self._deeper(depth))
            if column <= outer:
                return None
            if _KEY.match(self._text, self._at) or _QUESTION.match(self._text, self._at):
                return self._map(column, self._deeper(depth))
        if _PROPERTY.match(self._text, self._at):
            return self._with_properties(depth, lambda inner: self._node(outer, inner, True, level))
        header = self._take(_BLOCK)
        value = self._block(header[1], header[2], outer) if header else self._inline(depth, _PLAIN, outer)
        if not header:
            self._end_of_line()
        if self._next_column() > outer:
            raise self._error(_OVERINDENTED)
        return value

    def _list(self, column: int, depth: int) -> list[Any]:
        items = []
        while self._next_column() == column and self._take(_DASH):
            items.append(self._node(column, depth))
        return items

    def _map(self, column: int, depth: int) -> dict[Any, Any]:
        table: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        while self._next_column() == column:
            if self._take(_QUESTION):
                key = self._new_key(self._node(column, depth), table)
                given = self._next_column() == column and self._take(_COLON)
                table[key] = self._node(column, depth, level=True) if given else None
            elif self._take(_MERGE):
                self._take(_COLON)
                merged |= self._merged(self._node(column, depth, begun=True, level=True))
            elif _KEY.match(self._text, self._at) and not _DASH.match(self._text, self._at):
                key = self._key(depth, _PLAIN, table)
                if not self._take(_COLON):
                    raise self._error(_NO_PAIR)
                table[key] = self._node(column, depth, begun=True, level=True)
            else:
                raise self._error(_NO_PAIR)
        return merged | table

    def _merged(self, value: Any) -> dict[Any, Any]:
        tables = value if isinstance(value, list) else [value]
        if not all(isinstance(table, dict) for table in tables):
            raise self._error("<< takes a map, or a list of maps; give it an alias of one")
        return {key: each for table in reversed(tables) for key, each in table.items()}

    def _inline(self, depth: int, plain: re.Pattern[str], outer: int = -1) -> Any:
        if _PROPERTY.match(self._text, self._at):
            return self._with_properties(depth, lambda inner: self._take(_BLANK) and self._inline(inner, plain, outer))
        if alias := self._take(_ALIAS):
            return self._aliased(alias[1], depth)
        if self._text.startswith(("[", "{"), self._at):
            return self._flow(self._deeper(depth))
        token = self._quoted() if self._text.startswith(("'", '"'), self._at) else self._plain(plain, outer)
        try:
            return yaml_scalars.value(token)
        except ValueError as error:
            raise self._error(str(error)) from None

    def _with_properties(self, depth: int, read: Callable[[int], Any]) -> Any:
        """The value after an anchor or a tag. Each counts as a level, which bounds a row of them."""
        match = self._take(_PROPERTY)
        assert match
        name = match[1]
        if name[0] == "!" and name not in _TAGS:
            raise self._error(f"the tag {name[:80]} is not supported; write plain data, as yaml.safe_dump does")
        start, deepest, self._deepest = self._at + self._repeated, self._deepest, depth
        value = read(self._deeper(depth))
        levels, self._deepest = self._deepest - depth - 1, max(self._deepest, deepest)
        if name[0] == "&":
            self._anchors[name[1:]] = _Anchor(value, self._at + self._repeated - start, levels)
            return value
        kind, make = _TAGS[name]
        with suppress(ValueError):
            if isinstance(value, kind):
                return make(value)
        self._at = match.start()
        raise self._error(f"the tag {name} does not fit its value; remove it")

    def _aliased(self, name: str, depth: int) -> Any:
        if name not in self._anchors:
            raise self._error(f"the alias *{name[:40]} names no anchor that ends above it; write the value out")
        anchor = self._anchors[name]
        self._repeated += anchor.characters
        if len(self._text) + self._repeated > MAX_CHARACTERS:
            raise self._error(f"its aliases stand for over {MAX_CHARACTERS:,} characters; repeat less")
        self._deeper(depth + anchor.levels - 1)
        return anchor.value

    def _flow(self, depth: int) -> list[Any] | dict[Any, Any]:
        opened, closing = self._at, "]" if self._text[self._at] == "[" else "}"
        items: list[Any] = []
        table: dict[Any, Any] = {}
        self._at += 1
        while not self._mark(closing):
            if self._at == len(self._text):
                self._at = opened
                raise self._error(f"this bracket is never closed; end it with {closing}")
            if closing == "]":
                items.append(self._inline(depth, _PLAIN_IN_FLOW))
            else:
                self._take(_QUESTION)
                self._take(_BLANK)
                key = self._key(depth, _PLAIN_IN_FLOW, table)
                if not self._mark(":"):
                    raise self._error(_NO_PAIR)
                self._take(_BLANK)
                table[key] = self._inline(depth, _PLAIN_IN_FLOW)
            if not self._mark(",") and self._text[self._at : self._at + 1] not in (closing, ""):
                raise self._error(f"expected a comma or {closing}; put a value that has punctuation in quotes")
        return items if closing == "]" else table

    def _block(self, style: str, flags: str, outer: int) -> str:
        """A literal (|) or folded (>) text."""
        first, least = _FIRST_INDENT.match(self._text, self._at), max(outer, 0) + 1
        if flags.strip("-+"):
            indent = " " * (least + int(flags.strip("-+")) - 1)
        elif first and len(first[1]) >= least:
            indent = first[1]
            if f"{indent} " in first[0]:
                raise self._error("a blank line is indented more than the text below it; remove its spaces")
        else:
            blank = self._take(re.compile("(?>(?: *+\n)*)"))
            return "\n" * blank[0].count("\n") if blank and "+" in flags else ""
        body = self._take(re.compile(rf"(?>(?:{indent}.*+\n?| *+\n)*)"))
        assert body
        whole = "\n".join(line[len(indent) :] for line in body[0].split("\n"))
        text = whole.rstrip("\n")
        ending = whole[len(text) :]
        if style == ">":
            text = re.sub(r"(?am)^(\S.*)\n(\n*)(?=\S)", lambda match: match[1] + (match[2] or " "), text)
        if "+" in flags:
            return text + ending
        return text + ending[:1] if text and "-" not in flags else text

    def _quoted(self) -> str:
        match = _IN_QUOTES.match(self._text, self._at)
        if not match or _MARKER.search(match[0]):
            raise self._error("this quote is not closed; close it")
        self._at = match.end()
        return match[0]

    def _plain(self, plain: re.Pattern[str], outer: int) -> str:
        """With the further lines that are indented by more than `outer`."""
        start = self._at
        if not self._take(plain):
            raise self._error("a value is missing; add it")
        while (wrap := _WRAP.match(self._text, self._at)) and len(wrap[1]) > outer:
            more = plain.match(self._text, wrap.end())
            if not more or _MARKER.match(self._text, wrap.end()):
                break
            self._at = more.end()
            if plain is _PLAIN and _COLON.match(self._text, self._at):
                raise self._error(_OVERINDENTED)
        return self._text[start : self._at].rstrip(" ")

    def _key(self, depth: int, plain: re.Pattern[str], table: dict[Any, Any]) -> Any:
        start = self._at
        key = self._inline(depth, plain)
        written = self._text[start : self._at].strip()
        if written.lower() in ("yes", "no", "on", "off") and key != written:
            raise self._error(f"the key {written} would not be text; put it in quotes")
        return self._new_key(key, table)

    def _new_key(self, key: Any, table: dict[Any, Any]) -> Any:
        if isinstance(key, list | dict | set):
            raise self._error("a list or a map cannot be a key; give it a name")
        if key in table:
            raise self._error(f"the key {key!r} is given twice; remove one")
        return key

    def _next_column(self) -> int:
        """Skips blanks and comments. Gives the column of what is next, or -1 at the end."""
        self._take(_BLANK)
        if self._at == len(self._text) or self._take(_END):
            return -1
        before = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at]
        if before.strip(" -?:") or self._text[self._at].isspace():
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
        if depth >= MAX_NESTING:
            raise self._error(f"nested more than {MAX_NESTING} levels deep; flatten it")
        self._deepest = max(self._deepest, depth + 1)
        return depth + 1

    def _error(self, problem: str) -> InputError:
        line = self._text.count("\n", 0, self._at) + 1
        return InputError(f"{self._where}:{line}", problem)
