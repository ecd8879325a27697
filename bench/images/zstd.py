"""Read zstd, which Python has from 3.14 on. Before that, the host's program does it."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import IO, BinaryIO, cast

from bench.core.errors import InputError
from bench.workspace.blobs import CHUNK

MAGIC = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or one of those that a reader skips


def opened(file: BinaryIO, where: object) -> AbstractContextManager[BinaryIO]:
    """Damage raises ValueError or EOFError, at the latest when the block ends."""
    with suppress(ImportError):
        return _by_module(import_module("compression.zstd"), file)
    if program := shutil.which("zstd"):
        return _by_program(program, file)
    raise InputError(where, "is compressed with zstd; install the zstd program, or use Python 3.14 or later")


@contextmanager
def _by_module(module: ModuleType, file: BinaryIO) -> Iterator[BinaryIO]:
    try:
        with module.open(file) as plain:
            yield plain
    except module.ZstdError as error:
        raise ValueError(error) from None


@contextmanager
def _by_program(program: str, file: BinaryIO) -> Iterator[BinaryIO]:
    """A thread feeds it, since the file may be a part of an archive, or a pipe that has been peeked into."""
    pipe, argv = subprocess.PIPE, [program, "--decompress", "--stdout"]
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        with ThreadPoolExecutor(1) as pool:
            fed = pool.submit(_feed, file, process.stdin)
            with process.stdout:  # closing it ends a program that still has more to write
                yield cast(BinaryIO, process.stdout)
        fed.result()
    if process.returncode:
        raise ValueError(f"zstd exited with {process.returncode}")


def _feed(file: BinaryIO, pipe: IO[bytes]) -> None:
    with suppress(BrokenPipeError), pipe:
        while chunk := file.read(CHUNK):
            pipe.write(chunk)
