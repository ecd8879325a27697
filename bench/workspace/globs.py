"""The one pattern language for paths. A pattern is anchored, and covers a path and all that lies below it.

`*`, `?` and `[a-z]` stay within a name, `**` crosses folders, `{a,b}` is either, and a backslash quotes.
"""

import fnmatch
import functools
import re

_TOKEN = re.compile(r"\\.|\*\*/|\*\*+|\[!?\]?[^\]/]*\]|\{[^{}]*,[^{}]*\}|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}


def escape(path: str) -> str:
    """The pattern for exactly this path."""
    return re.sub(r"[\\*?\[{]", r"\\\g<0>", path)


def covers(patterns: tuple[str, ...], path: str, *, any_case: bool = False) -> bool:
    """Whether a pattern matches the path or a folder above it. Only those that start with "/" match such paths."""
    return bool(patterns and _compile(patterns, path.startswith("/"), "(?:/|\\Z)", any_case).match(path))


def matches(patterns: tuple[str, ...], path: str, *, any_case: bool = False) -> bool:
    """Whether a pattern matches the path itself."""
    return bool(patterns and _compile(patterns, path.startswith("/"), "\\Z", any_case).match(path))


def leads_to(patterns: tuple[str, ...], path: str, *, any_case: bool = False) -> bool:
    """Whether a pattern names the path as a folder on its way, as `/usr/bin/*` does `/usr`."""
    return matches(_folders(patterns), path, any_case=any_case)


@functools.lru_cache(maxsize=256)
def _folders(patterns: tuple[str, ...]) -> tuple[str, ...]:
    found = []
    for pattern in patterns:
        tokens = _TOKEN.findall(pattern.rstrip("/"))
        for end, token in enumerate(tokens):
            if "**" in token:
                break
            if token == "/" and end:
                found.append("".join(tokens[:end]))
    return tuple(dict.fromkeys(found))


@functools.lru_cache(maxsize=256)
def _compile(patterns: tuple[str, ...], absolute: bool, end: str, any_case: bool) -> re.Pattern[str]:
    chosen = [_translate(_tidy(pattern)) for pattern in patterns if pattern.startswith("/") == absolute]
    return re.compile(f"(?:{'|'.join(chosen) or '(?!)'}){end}", re.DOTALL | (re.IGNORECASE if any_case else 0))


def _tidy(pattern: str) -> str:
    pattern = pattern.removeprefix("./")
    return {"/": "/**", ".": "**", "": "**"}.get(pattern, pattern.rstrip("/"))


def _translate(pattern: str) -> str:
    parts = []
    for token in _TOKEN.findall(pattern):
        if token in _WILDCARDS or len(token) == 1:
            parts.append(_WILDCARDS.get(token, re.escape(token)))
        elif token[0] == "*":
            parts.append(".*")
        elif token[0] == "{":
            parts.append(f"(?:{'|'.join(map(_translate, token[1:-1].split(',')))})")
        elif token[0] == "[":
            # fnmatch handles the odd cases of a set, such as a range that runs backwards.
            parts.append("(?!/)" + fnmatch.translate(token)[:-2])
        else:
            parts.append(re.escape(token[1]))
    return "".join(parts)
