"""Text on its way in from people's files, and on its way out from agents."""

import io
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, cast

from bench.core import boundary
from bench.core.errors import InputError

MAX_BYTES = 1 << 30  # of what is held in memory at once: a whole file, once unpacked, or one row
MAX_STREAMED = 64 << 30  # of a file whose rows are not all kept
MAX_NESTING = 100

MOST_BYTES, MOST_NESTING = MAX_BYTES, MAX_NESTING  # their names in the first release

_PIECE = 1 << 16
_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"[^ \t\n]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNPACK = "unpack it first, with `{}`; only gzip is read directly"
_NOT_TEXT = {
    b"PAR1\x15": "a Parquet file; convert it to JSON Lines, as with "
    "pandas.read_parquet(FILE).to_json('tasks.jsonl', orient='records', lines=True)",
    b"ARROW1\0": "an Arrow file; convert it to JSON Lines, as with datasets.Dataset.to_json('tasks.jsonl')",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; " + _UNPACK.format("zstd -d"),
    b"\xfd7zXZ\0": "compressed with xz; " + _UNPACK.format("xz -d"),
    b"BZh91AY": "compressed with bzip2; " + _UNPACK.format("bzip2 -d"),
    b"PK\x03\x04": "a zip archive; " + _UNPACK.format("unzip"),
    b"version https://git-lfs": "a Git LFS pointer, not the file itself; fetch it with `git lfs pull`",
}


def decode(data: bytes, where: object) -> str:
    """The text of a file as people save it: UTF-8, -16 or -32, with or without a BOM, with any line ends."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _not_utf8(error, where, 1) from None
    # A lone CR is a line end only in a file that has no other kind: elsewhere it is data.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    chunks, size = [], 0
    with _opened(path) as file:
        while chunk := file.read(1 << 20):
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_BYTES:
                raise _too_large(path, MAX_BYTES)
    return b"".join(chunks)


def read_text(path: Path) -> str:
    data = read_bytes(path)
    _check_is_text(data, path)
    return decode(data, path)


def read_pieces(path: Path, limit: int) -> Iterator[str]:
    """The text of a file of up to `limit` characters, a line at a time. A long line comes in several pieces."""
    line, size = 1, 0
    with _opened(path) as file:
        start = file.peek(_PIECE)
        _check_is_text(start, path)
        with io.TextIOWrapper(file, json.detect_encoding(start)) as text:
            try:
                while piece := text.readline(_PIECE):
                    size += len(piece)
                    if size > limit:
                        raise _too_large(path, limit)
                    yield piece
                    line += piece.endswith("\n")
            except UnicodeDecodeError as error:
                raise _not_utf8(error, path, line) from None


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    text = read_text(path)
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        # The line is spelled out, because what is wrong with it may be invisible: a no-break space, a curly quote.
        at = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(at[1]) - 1][:80]) if at else ""
        raise InputError(path, f"not valid TOML: {error}{line}") from None
    except RecursionError:
        raise _too_deep(path) from None
    _check_nesting(table, path)
    return table


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_jsonl(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value of a JSON Lines file with its line number. Blank lines are skipped."""
    for number, line in _lines(read_pieces(path, MAX_BYTES), path, 1):
        yield number, parse_json(line, path, number)


def read_rows(path: Path, id_field: str = "id", limit: int = MAX_BYTES) -> Iterator[tuple[str, Any]]:
    """Each row of a data set, with its place as that follows the file's name in a message: ":3" or " (row 3)".

    The file may be JSON Lines, a list, one row, or an object of rows, whose keys then stand in for `id_field`. Its
    content says which, since all of them are found under both .json and .jsonl. The first two are read a row at a
    time, so a caller that does not keep every row may raise `limit` to MAX_STREAMED.
    """
    pieces, start = read_pieces(path, limit), 1
    for piece in pieces:
        if piece.lstrip("\ufeff").strip():
            break
        start += piece.endswith("\n")
    else:
        return
    pieces = chain([piece], pieces)
    if piece.lstrip().startswith("["):
        for number, row in enumerate(_list_items(pieces, path, start), 1):
            yield f" (row {number})", row
        return
    lines = _lines(pieces, path, start)
    start, first = next(lines)
    if _is_unfinished(first):
        whole = parse_json(_joined(chain(repeat("\n", start - 1), [first, "\n"], pieces), path), path)
    elif second := next(lines, None):
        for number, line in chain([(start, first), second], lines):
            yield f":{number}", parse_json(line, path, number)
        return
    else:
        whole = parse_json(first, path, start)
    if isinstance(whole, dict) and whole and all(isinstance(row, dict) for row in whole.values()):
        yield from ((f" ({key})", {id_field: key, **row}) for key, row in whole.items())
    else:
        yield f":{start}", whole


def parse_json(text: str, path: Path | str, line: int | None = None) -> Any:
    where = f"{path}:{line}" if line else path
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        advice = "; each line must hold one whole value" if line else ""
        raise InputError(f"{path}:{line or error.lineno}", _not_json(error, error.colno) + advice) from None
    except (ValueError, RecursionError) as error:
        raise _over_limit(error, where) from None
    _check_nesting(value, where)
    return value


def clip(text: str, limit: int) -> str:
    """About `limit` characters of the text: its start and its end, and a note of what is left out between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters left out ...]\n{text[len(text) - half :]}"


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal. Lines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    boundary.admit(path)
    try:
        with path.open("rb") as file:
            if not file.peek(2).startswith(b"\x1f\x8b"):
                yield file
                return
            import gzip

            try:
                yield cast(io.BufferedReader, gzip.GzipFile(fileobj=file))
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise InputError(path, "a damaged or incomplete gzip file; get a fresh copy") from None
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from None


def _check_is_text(start: bytes, path: Path) -> None:
    for magic, problem in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(path, problem)


def _joined(pieces: Iterable[str], where: object, until: str | None = None, at_least: float = math.inf) -> str:
    """The pieces as one text. It stops after one that ends with `until`, or once it has `at_least` characters."""
    text, size = io.StringIO(), 0
    for piece in pieces:
        size += text.write(piece)
        if size > MAX_BYTES:
            raise _too_large(where, MAX_BYTES)
        if size >= at_least or (until and piece.endswith(until)):
            break
    return text.getvalue()


def _lines(pieces: Iterator[str], path: Path, start: int) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    for number, line in enumerate(pieces, start):
        if not line.endswith("\n"):
            line = _joined(chain([line], pieces), f"{path}:{number}", until="\n")
        line = line.lstrip("\ufeff").rstrip()  # files that were joined with cat keep their BOMs
        if line:
            yield number, line


def _is_unfinished(line: str) -> bool:
    """Whether the line starts a JSON value that later lines may complete."""
    try:
        json.loads(line)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and error.pos == len(line)
    return False


def _list_items(pieces: Iterator[str], path: Path, line: int) -> Iterator[Any]:
    """The items of a JSON list, one at a time. `text` is a window on the file, and starts at `line` and `column`."""
    text, column = next(pieces), 0
    at = text.index("[")  # the bracket or comma before the next item
    while text[at] != "]":
        try:
            items, at = _next_item(text, at)
        except json.JSONDecodeError as error:
            # The window may just have ended too early. Doubling it keeps the time linear in a long item's size.
            cut_off = error.pos > len(text) - len("-Infinity") or error.msg.startswith("Unterminated")
            rest = longer = text[at:]
            if cut_off:
                longer = _joined(chain([rest], pieces), path, at_least=2 * len(rest) + _PIECE)
            if len(longer) == len(rest):
                problem = _not_json(error, error.colno + (column if error.lineno == 1 else 0))
                raise InputError(f"{path}:{line + error.lineno - 1}", problem) from None
            _, newline, last = text[:at].rpartition("\n")
            line, column = line + text.count("\n", 0, at), len(last) + (0 if newline else column)
            text, at = longer, 0
        except (ValueError, RecursionError) as error:
            raise _over_limit(error, path) from None
        else:
            _check_nesting(items, path)
            yield from items
    line += text.count("\n", 0, at)
    for number, _ in _lines(chain(io.StringIO(text[at + 1 :]), pieces), path, line):
        raise InputError(f"{path}:{number}", "not valid JSON: Extra data after the list")


def _next_item(text: str, at: int) -> tuple[list[Any], int]:
    """The item after the bracket or comma at `at`, if there is one, and the position of the next comma or bracket."""
    end = _skip_space(text, at + 1)
    if text[at] == "[" and text.startswith("]", end):
        return [], end
    item, end = _DECODER.raw_decode(text, end)
    end = _skip_space(text, end)
    if not text.startswith((",", "]"), end):
        raise json.JSONDecodeError("Expecting ',' delimiter", text, end)
    return [item], end


def _skip_space(text: str, at: int) -> int:
    found = _NOT_SPACE.search(text, at)
    return found.start() if found else len(text)


def _check_nesting(value: object, where: object) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return
        level = [item for container in containers for item in container]
    raise _too_deep(where)


def _too_deep(where: object) -> InputError:
    return InputError(where, f"nested more than {MAX_NESTING} levels deep; flatten it")


def _over_limit(error: Exception, where: object) -> InputError:
    """For what `json` raises when the text is valid, and Python cannot hold its value."""
    if isinstance(error, RecursionError):
        return _too_deep(where)
    return InputError(where, "a number has too many digits; write it as a string")


def _too_large(where: object, limit: int) -> InputError:
    return InputError(where, f"larger than {limit >> 20} MiB; split it into several files")


def _not_utf8(error: UnicodeDecodeError, where: object, first_line: int) -> InputError:
    line = first_line + error.object.count(b"\n", 0, error.start)
    return InputError(f"{where}:{line}", "not UTF-8 text; save the file as UTF-8")


def _not_json(error: json.JSONDecodeError, column: int) -> str:
    return f"not valid JSON: {error.msg.removesuffix(' at')} at column {column}"
