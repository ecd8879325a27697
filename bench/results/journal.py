"""Writing a run: an append-only chain of records, and at the end a seal over all of it.

A record's `previous` is the SHA-256 of the line before it, and for the first that of run.json, with its planned trials.
results.jsonl holds the same lines, less the errors that a retry superseded.
"""

import fcntl
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bench.core.errors import HostError, InputError
from bench.results import files, page
from bench.results.folder import (
    CANDIDATES,
    JOURNAL,
    MANIFEST,
    PRIVATE,
    PROGRESS,
    REPORT,
    RESULTS,
    SEAL,
    SEALED,
    SIGNATURE,
    SLURM,
    SUMMARY,
    TRACES,
    Run,
)
from bench.results.key import RunKey
from bench.results.progress import ProgressLog
from bench.results.record import Key, Record
from bench.workspace.blobs import DIGEST, Blobs

MAX_FLUSHED = 500  # files that are flushed one by one; for more, flushing the whole file system is quicker

_TRIAL_FILE = re.compile(f"({TRACES}|{CANDIDATES}|{PRIVATE}|{PRIVATE}/{CANDIDATES})/[^/]+[.][^/]+")


class Journal:
    """The one writer of a run's folder. Get it from `lock_folder`, then `begin` a new run or `reopen` an old one."""

    run: Run

    def __init__(self, folder: Path, fd: int) -> None:
        self.folder = folder
        self.key = RunKey.find_or_make()
        self.tries: Counter[Key] = Counter()  # how many records each trial has
        self.final: set[Key] = set()  # the trials whose record is not an error, and so is their last
        self.holders: dict[str, Blobs] = {}  # so that trials share the contents that they have in common
        self._fd = fd
        self._head = ""

    @property
    def begun(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def begin(self, manifest: dict[str, Any]) -> None:
        data = self.key.line(MANIFEST, manifest, indent=1)
        with self._writing():
            files.replace(self.folder / MANIFEST, [data])
        self.reopen(Run(self.folder, manifest))

    def reopen(self, run: Run) -> None:
        """Go on after the last whole line. The caller has checked the run's integrity."""
        self.run, self.progress = run, ProgressLog(run, self.key)
        self._head, size = files.digest(self.folder / MANIFEST), 0
        for _, line in self.run.lines(JOURNAL):
            self._head, size = files.sha256(line), size + len(line)
            self._count(Record.parse(line))
        with self._writing():
            for name in (SIGNATURE, SEAL, SUMMARY, REPORT):
                (self.folder / name).unlink(missing_ok=True)
            os.ftruncate(self._fd, size)
            (self.folder / PRIVATE).mkdir(mode=0o700, exist_ok=True)
            for name in (TRACES, CANDIDATES, f"{PRIVATE}/{CANDIDATES}"):
                (self.folder / name).mkdir(exist_ok=True)
            kept = (line for _, line in self.run.lines(JOURNAL) if Record.parse(line).outcome != "error")
            files.replace(self.folder / RESULTS, kept)

    def adopt(self, other: Run, paths: Iterable[str]) -> None:
        """Copy files of a trial from another run, to the same place in this one."""
        with self._writing():
            for path in paths:
                if not _TRIAL_FILE.fullmatch(path):
                    raise InputError(other.folder, f"{path!r} is not a trial's file; the run is damaged")
                source, target = other.path(path), self.folder / path
                if not source.is_dir():
                    _copy(source, target)
                    continue
                target.mkdir(exist_ok=True)
                blobs = Blobs(target, self.holders)
                for name in os.listdir(source):
                    if DIGEST.fullmatch(name):
                        with files.open_plain(source / name) as file:
                            blobs.put_file(file, os.fstat(file.fileno()).st_size)
                    else:
                        _copy(source / name, target / name)

    def append(self, records: Sequence[Record], standing: bool = True) -> None:
        """When this returns, the records and their files are on disk. No line gets there before its files.

        Errors that are about to be retried are not `standing`, and stay out of results.jsonl.
        """
        with self._writing():
            self._flush_files(records)
            lines = []
            for record in records:
                lines.append(self.key.line(JOURNAL, {**vars(record), "previous": self._head}))
                self._head = files.sha256(lines[-1])
                self._count(record)
            with open(self._fd, "ab", closefd=False) as journal:
                journal.writelines(lines)
            os.fsync(self._fd)
            with open(self.folder / RESULTS, "ab") as results:
                results.writelines(lines if standing else ())

    def seal(self, conclusions: dict[str, Any]) -> Run:
        """`conclusions` go into summary.json."""
        with self._writing():
            files.replace(self.folder / RESULTS, self._standing())
            summary = {**self.run.tally(), **conclusions}
            files.replace(self.folder / SUMMARY, [files.encode(summary, indent=1)])
            files.replace(self.folder / REPORT, page.render(self.run, summary))
            digests = {name: files.digest(self.folder / name) for name in SEALED}
            fields = {"run": self.run.id, "files": digests, "report": files.digest(self.folder / REPORT)}
            files.replace(self.folder / SEAL, [self.key.line(SEAL, fields)])
            (self.folder / PROGRESS).unlink(missing_ok=True)
        return Run(self.folder, self.run.manifest)

    def cannot_write(self, error: OSError) -> HostError:
        remedy = "finished trials are kept, so put that right and go on with --resume"
        return HostError(f"cannot write to {self.folder}: {error.strerror}; {remedy}")

    def _count(self, record: Record) -> None:
        self.tries[record.key] += 1
        if record.outcome != "error":
            self.final.add(record.key)

    def _standing(self) -> Iterator[bytes]:
        left = self.tries.copy()
        for _, line in self.run.lines(JOURNAL):
            key = Record.parse(line).key
            left[key] -= 1
            if not left[key]:
                yield line

    def _flush_files(self, records: Sequence[Record]) -> None:
        paths = [os.path.join(self.folder, path) for record in records for path in record.files.values()]
        inside = [
            entry.path for each in records if each.candidate for entry in files.walk(self.folder / each.candidate)
        ]
        if len(inside) > MAX_FLUSHED and sys.platform == "linux":
            from bench.sandbox.launcher import linux

            linux.flush_file_system(self._fd)
            inside = []
        for path in (*inside, *paths, *{os.path.dirname(path) for path in paths}):
            files.flush(path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.cannot_write(error) from None


@contextmanager
def lock_folder(folder: Path, resume: bool = False) -> Iterator[Journal]:
    """Lock a folder for one run. If no run begins there, it is left as it was found."""
    check_free(folder, resume)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fd = os.open(folder / JOURNAL, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except OSError as error:
        raise InputError(folder, f"cannot be written: {error.strerror}; give another --out") from None
    try:
        _lock(fd, folder)
        check_free(folder, resume)  # another process may have had it between the first look and the lock
        try:
            yield Journal(folder, fd)
        finally:
            if not (folder / MANIFEST).exists():
                with suppress(OSError):
                    (folder / JOURNAL).unlink()
                    for path in made:
                        path.rmdir()
    finally:
        os.close(fd)


def check_free(folder: Path, resume: bool = False) -> None:
    try:
        names = set(os.listdir(folder))
    except FileNotFoundError:
        return
    except OSError as error:
        raise InputError(folder, f"cannot hold a run: {error.strerror}; give another --out") from None
    if MANIFEST in names or (folder / SLURM).is_dir():
        if not resume:
            raise InputError(folder, "already holds a run; give another --out, or go on with that run with --resume")
    elif names - {JOURNAL, MANIFEST + files.PARTIAL} or (JOURNAL in names and (folder / JOURNAL).lstat().st_size):
        raise InputError(folder, "is not empty, and holds no run; give a new or empty folder as --out")


def _copy(source: Path, target: Path) -> None:
    with files.open_plain(source) as reader, open(target, "wb") as writer:
        shutil.copyfileobj(reader, writer)


def _lock(fd: int, folder: Path) -> None:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(folder, "another process is writing this run; wait for it, or give another --out") from None
    except OSError as error:
        raise InputError(folder, f"cannot be locked: {error.strerror}; give an --out where flock works") from None
