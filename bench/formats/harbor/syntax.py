"""The text of a Dockerfile: its instructions, their flags and here-documents, and words with variables in them."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.text import read_text

# The start of a here-document, or else something in which there can be none: quotes and arithmetic
_HEREDOC = re.compile(
    r"""(?<!\S)\d*<<(-?)[ \t]*(["']?)(\w[\w.-]*)\2|(?<!\w)(?:"[^"]*"|'[^']*')|\$?\(\(.*?\)\)"""
)
_VARIABLE = r"\$\w+|\$\{(?:[^{}]|\{[^{}]*\})*\}"
_PIECE = re.compile(rf"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|{_VARIABLE}|\s+|\$\{{|.""", re.DOTALL)
_IN_QUOTES = re.compile(rf"""\\["$\\]|{_VARIABLE}""")
_IN_HEREDOC = re.compile(rf"\\[$\\]|{_VARIABLE}")


@dataclass(frozen=True)
class Heredoc:
    name: str
    text: str  # without the tabs that `<<-` removes
    expands: bool  # its name is not quoted
    written: str  # its lines as they are in the file, with the one that ends it

    def expanded(self, variables: Mapping[str, str]) -> str:
        if not self.expands:
            return self.text
        return _IN_HEREDOC.sub(lambda match: _substitute(match[0], variables), self.text)


@dataclass(frozen=True)
class Instruction:
    line: int
    name: str
    flags: tuple[tuple[str, str], ...]
    rest: str
    heredocs: tuple[Heredoc, ...] = ()

    @classmethod
    def of(cls, line: int, text: str, heredocs: tuple[Heredoc, ...] = ()) -> "Instruction":
        name, rest = (*text.split(maxsplit=1), "", "")[:2]
        flags = []
        while flag := re.match(r"""(--[\w-]*)=?((?:"[^"]*"|\S)*)\s*""", rest):
            flags.append((flag[1], flag[2]))
            rest = rest[flag.end() :]
        return cls(line, name.upper(), tuple(flags), rest.strip(), heredocs)


def instructions(path: Path) -> Iterator[Instruction]:
    lines = enumerate(read_text(path).split("\n"), 1)
    meaningful = ((number, line) for number, line in lines if _is_code(path, number, line))
    for number, text in meaningful:
        while text.rstrip(" \t").endswith("\\"):
            text = text.rstrip(" \t")[:-1] + next(meaningful, (0, ""))[1]
        takes_heredocs = re.match(r"\s*(ONBUILD\s+)?(RUN|COPY|ADD)\s", text, re.IGNORECASE)
        starts = [start for start in _HEREDOC.findall(text) if start[2]] if takes_heredocs else []
        yield Instruction.of(number, text, tuple(_heredoc(f"{path}:{number}", lines, *start) for start in starts))


def _heredoc(where: str, lines: Iterator[tuple[int, str]], dash: str, quote: str, name: str) -> Heredoc:
    written, text = [], ""
    for _, line in lines:
        written.append(line)
        content = line.lstrip("\t") if dash else line
        if content == name:
            return Heredoc(name, text, not quote, "\n".join(written))
        text += content + "\n"
    raise InputError(where, f"the here-document never ends; close it with {name}")


def _is_code(path: Path, number: int, line: str) -> bool:
    if number <= 3 and re.fullmatch(r"#\s*escape\s*=\s*`\s*", line, re.IGNORECASE):
        raise InputError(f"{path}:{number}", "the escape directive is not supported; use backslashes")
    return bool(line.strip()) and not line.lstrip().startswith("#")


def array(text: str) -> list[str]:
    """The words of the JSON form. Empty for the shell form, which may also start with a bracket."""
    try:
        value = json.loads(text) if text.startswith("[") else []
    except (ValueError, RecursionError):
        return []
    return value if all(isinstance(word, str) for word in value) else []


def words(text: str, variables: Mapping[str, str]) -> list[str]:
    """Split at spaces outside quotes. A variable's value is never split."""
    found = [[]] if text.strip() else list[list[str]]()
    for piece in _PIECE.findall(text.strip()):
        if piece.isspace():
            found.append([])
        else:
            found[-1].append(_substitute(piece, variables))
    return ["".join(pieces) for pieces in found]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """As one word."""
    return "".join(_substitute(piece, variables) for piece in _PIECE.findall(text))


def _substitute(piece: str, variables: Mapping[str, str]) -> str:
    if piece in ("'", '"', "${"):
        raise ValueError(f"a {piece} is never closed; close it")
    if len(piece) == 1 or piece.isspace():
        return piece
    if piece[0] == "\\":
        return piece[1]
    if piece[0] == "'":
        return piece[1:-1]
    if piece[0] == '"':
        return _IN_QUOTES.sub(lambda match: _substitute(match[0], variables), piece[1:-1])
    parts = re.fullmatch(r"\$\{(\w+)(?:(:?)([-+])(.*))?\}|\$(\w+)", piece, re.DOTALL)
    if parts is None:
        raise ValueError(f"{piece[:40]} is not supported; use $NAME, ${{NAME:-default}} or ${{NAME:+other}}")
    name = parts[1] or parts[5]
    value = variables.get(name, "")
    given = bool(value) if parts[2] else name in variables
    if parts[3] == "+":
        return expand(parts[4], variables) if given else ""
    return expand(parts[4], variables) if parts[3] and not given else value
