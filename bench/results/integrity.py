"""Whether a run is as it was written, and if not, where.

The key vouches for run.json, for each record and for the seal. A signature vouches for the seal alone. From either
start, digests lead to every other file.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.results import files, signing
from bench.results.folder import (
    CANDIDATES,
    JOURNAL,
    MANIFEST,
    PRIVATE,
    REPORT,
    RESULTS,
    SEAL,
    SEALED,
    SIGNATURE,
    TRACES,
    Run,
    is_private,
    not_a_run,
)
from bench.results.key import RunKey
from bench.results.page import render
from bench.results.record import Key, Record
from bench.workspace.blobs import sha256_of


def check(folder: Path, signer: Path | None = None, *, finished: bool = True) -> list[str]:
    """The problems, each as "place: what". Raises InputError where there is nothing to check with.

    With `signer`, a public key, neither $BENCH_HOME nor private/ is needed.
    """
    if not any(os.path.lexists(folder / name) for name in (MANIFEST, SEAL)):
        raise not_a_run(folder)
    if signer:
        return problems(folder, None, signer=signer)
    if RunKey.path().resolve().is_relative_to(folder.resolve()):
        raise InputError(RunKey.path(), "comes with the run, so it proves nothing; set BENCH_HOME to your own")
    if (key := own_key(folder)) is None:
        cause = "it is not the key that this run was made with" if RunKey.find() else "there is none"
        raise InputError(
            folder,
            f"cannot be checked with {RunKey.path()}: {cause}; set BENCH_HOME as it was for the run, "
            "or check a signed run with --signer PUBKEY",
        )
    return problems(folder, key, finished=finished)


def own_key(folder: Path) -> RunKey | None:
    """This user's key, if any part of the run bears its mark. An edit cannot then pass for someone else's run."""
    key = RunKey.find()
    first = {name: _read(folder / name, first_line=name == JOURNAL) for name in (MANIFEST, SEAL, JOURNAL)}
    return key if key and any(key.made(name, data) for name, data in first.items()) else None


def is_own(run: Run) -> bool:
    """Whether this user's key vouches for run.json, so that the paths and variables that it names can be trusted."""
    key = RunKey.find()
    return key is not None and key.made(MANIFEST, run.read(MANIFEST))


def require_intact(folder: Path, found: list[str]) -> None:
    if found:
        more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
        raise InputError(folder, f"{found[0]}{more}; restore the run from a copy, or make a new one")


def problems(
    folder: Path, key: RunKey | None, *, signer: Path | None = None, finished: bool = True, page: bool = True
) -> list[str]:
    """With neither key nor signer, this shows only that the files agree with each other."""
    found = []
    seal = _read(folder / SEAL)
    if signer and (refusal := signing.refusal(seal, _read(folder / SIGNATURE), signer, folder)):
        found.append(f"{SIGNATURE}: {refusal}")
    try:
        run = Run.open(folder)
        if key and not key.made(MANIFEST, run.read(MANIFEST)):
            found.append(f"{MANIFEST}: was edited, or comes from another run")
        found += _Chain(run, key).problems()
        if run.sealed:
            found += _sealed(run, seal, key, explained={problem.partition(":")[0] for problem in found})
            if page and not found:
                found += _page(run, json.loads(seal)["report"])
        elif finished:
            found.append(f"{SEAL}: is missing: the run was cut off, or has not ended (`run --resume` finishes one)")
    except InputError as error:
        found.append(f"{error.where.removeprefix(f'{folder}/')}: {error.problem.partition(';')[0]}")
    return found


class _Chain:
    def __init__(self, run: Run, key: RunKey | None) -> None:
        self._run, self._key = run, key
        self._standing: dict[Key, bytes] = {}  # each trial's last line, by digest, in the journal's order
        self._final: set[Key] = set()
        self._written: set[bytes] = set()
        self._named: set[str] = set()
        self._whole = (run.folder / PRIVATE).exists()

    def problems(self) -> Iterator[str]:
        in_journal = list(self._journal())
        yield from in_journal
        if not any(problem.startswith(JOURNAL) for problem in in_journal):  # or there is nothing to compare with
            yield from self._results()
            if self._run.sealed:
                yield from (
                    f"{JOURNAL}: has no record of {key}" for key in self._run.planned if key not in self._standing
                )
                yield from self._strays()

    def _journal(self) -> Iterator[str]:
        previous: str | None = files.digest(self._run.folder / MANIFEST)
        planned = set(self._run.planned)
        for number, line in self._run.lines(JOURNAL):
            try:
                record = Record.parse(line)
            except ValueError:
                yield f"{JOURNAL}:{number}: is not a record"
                previous = None
                continue
            place = f"{JOURNAL}:{number}: the record of {record.key}"
            if self._key and not self._key.made(JOURNAL, line):
                yield f"{place} was edited or forged"
                previous = None
                continue
            if previous and json.loads(line).get("previous") != previous:
                before = f"line {number - 1}" if number > 1 else MANIFEST
                yield f"{place} does not follow {before}: one was edited, dropped, moved, or copied from another run"
            elif record.key not in planned or record.key in self._final:
                yield f"{place} is one more than was planned"
            else:
                yield from self._files(record)
            previous = files.sha256(line)
            self._note(record, bytes.fromhex(previous))

    def _note(self, record: Record, digest: bytes) -> None:
        self._written.add(digest)
        self._standing.pop(record.key, None)
        self._standing[record.key] = digest
        if record.outcome != "error":
            self._final.add(record.key)

    def _files(self, record: Record) -> Iterator[str]:
        for name, path in record.files.items():
            self._named.add(path)
            if self._whole or not is_private(path):
                try:
                    if files.digest(self._run.path(path)) != record.digests.get(name):
                        yield f"{path}: the {name} of {record.key} was edited or replaced"
                except (OSError, InputError):
                    yield f"{path}: the {name} of {record.key} is missing, or is not a plain file"

    def _results(self) -> Iterator[str]:
        """Until the seal, results.jsonl may lag behind the journal, or have holes from a power cut."""
        expected = iter(self._standing.items())
        in_step = self._run.sealed
        for number, line in self._run.lines(RESULTS):
            digest = bytes.fromhex(files.sha256(line))
            key, wanted = next(expected, (None, None))
            if digest not in self._written and (self._run.sealed or b"\0" not in line):
                yield f"{RESULTS}:{number}: {_whose(line)} was edited, forged, or copied from another run"
                in_step = False
            elif in_step and digest != wanted:
                instead = f"stands where that of {key} belongs" if key else "is one too many"
                yield f"{RESULTS}:{number}: {_whose(line)} {instead}: a line was dropped, moved or repeated"
                in_step = False
        if in_step and (missing := next(expected, None)):
            yield f"{RESULTS}: is cut off before the record of {missing[0]}"

    def _strays(self) -> Iterator[str]:
        for folder in (TRACES, CANDIDATES):
            with suppress(FileNotFoundError, NotADirectoryError):
                for name in sorted(os.listdir(self._run.path(folder))):
                    if f"{folder}/{name}" not in self._named:
                        yield f"{folder}/{name}: belongs to no record of this run"


def _sealed(run: Run, seal: bytes, key: RunKey | None, explained: set[str]) -> Iterator[str]:
    try:
        fields = json.loads(seal)
        digests: dict[str, Any] = {name: fields["files"][name] for name in SEALED}
        sound = fields["run"] == run.id and "report" in fields and (key is None or key.made(SEAL, seal))
    except (ValueError, LookupError, TypeError, RecursionError):
        sound = False
    if not sound:
        yield f"{SEAL}: was edited, or comes from another run"
        return
    for name, digest in digests.items():
        if name not in explained and _digest(run.folder / name) != digest:
            yield f"{name}: was edited, cut off or removed after the run was sealed"


def _page(run: Run, sealed: str) -> Iterator[str]:
    """Most people read only the report. It may be gone, or be written anew, but it may not say something else."""
    found = _digest(run.folder / REPORT) if os.path.lexists(run.folder / REPORT) else sealed
    if found != sealed and found != sha256_of(render(run, {**run.summary, **run.tally()})):
        yield f"{REPORT}: was edited or replaced (`bench report` writes it again)"


def _whose(line: bytes) -> str:
    try:
        return f"the record of {Record.parse(line).key}"
    except ValueError:
        return "this line"


def _digest(path: Path) -> str | None:
    try:
        return files.digest(path)
    except OSError:
        return None


def _read(path: Path, first_line: bool = False) -> bytes:
    try:
        with files.open_plain(path) as file:
            return file.readline() if first_line else file.read()
    except OSError:
        return b""
