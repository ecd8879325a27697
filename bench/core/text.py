"""Text on its way in from people's files, and on its way out from agents."""

import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.core import boundary
from bench.core.errors import InputError

MAX_BYTES = 1 << 30  # of one file, once unpacked
MAX_NESTING = 100

MOST_BYTES, MOST_NESTING = MAX_BYTES, MAX_NESTING  # their names in the first release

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
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{where}:{line}", "not UTF-8 text; save the file as UTF-8") from None
    # A lone CR is a line end only in a file that has no other kind: elsewhere it is data.
    return text.replace("\r\n" if "\n" in text else "\r", "\n")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip."""
    boundary.admit(path)
    try:
        with path.open("rb") as file:
            data = _read(file, path)
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from None
    if data.startswith(b"\x1f\x8b"):
        import gzip

        try:
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)), path)
        except (OSError, EOFError, zlib.error):
            raise InputError(path, "a damaged or incomplete gzip file; get a fresh copy") from None
    return data


def read_text(path: Path) -> str:
    data = read_bytes(path)
    for magic, problem in _NOT_TEXT.items():
        if data.startswith(magic):
            raise InputError(path, problem)
    return decode(data, path)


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
    return _parse_lines(read_text(path), path)


def read_rows(path: Path, id_field: str = "id") -> Iterator[tuple[str, Any]]:
    """Each row of a data set, with its place as that follows the file's name in a message: ":3" or " (row 3)".

    The file may be JSON Lines, a list, one row, or an object of rows, whose keys then stand in for `id_field`. Its
    content says which, since all of them are found under both .json and .jsonl.
    """
    text = read_text(path)
    first, _, rest = text.strip().partition("\n")
    if not first or (rest and _is_json(first)):
        yield from ((f":{line}", row) for line, row in _parse_lines(text, path))
        return
    whole = parse_json(text, path)
    if isinstance(whole, list):
        yield from ((f" (row {number})", row) for number, row in enumerate(whole, 1))
    elif isinstance(whole, dict) and whole and all(isinstance(row, dict) for row in whole.values()):
        yield from ((f" ({key})", {id_field: key, **row}) for key, row in whole.items())
    else:
        yield ":1", whole


def clip(text: str, limit: int) -> str:
    """About `limit` characters of the text: its start and its end, and a note of what is left out between."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters left out ...]\n{text[len(text) - half :]}"


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal. Lines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _read(file: io.BufferedIOBase, path: Path) -> bytes:
    chunks, size = [], 0
    while chunk := file.read(1 << 20):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_BYTES:
            raise InputError(path, f"larger than {MAX_BYTES >> 20} MiB; split it into several files")
    return b"".join(chunks)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_lines(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    # Not splitlines(), which also splits at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        line = line.lstrip("\ufeff").rstrip()  # files that were joined with cat keep their BOMs
        if line:
            yield number, parse_json(line, path, number)


def parse_json(text: str, path: Path | str, line: int | None = None) -> Any:
    where = f"{path}:{line}" if line else path
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        advice = "; each line must hold one whole value" if line else ""
        problem = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}{advice}"
        raise InputError(f"{path}:{line or error.lineno}", problem) from None
    except ValueError:
        raise InputError(where, "a number has too many digits; write it as a string") from None
    except RecursionError:
        raise _too_deep(where) from None
    _check_nesting(value, where)
    return value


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
