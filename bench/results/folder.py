"""Reading a run's folder. Records are streamed, so a run of any size takes little memory."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.candidate import Candidate
from bench.core.errors import InputError, require, suggest
from bench.core.places import RUNS
from bench.results import candidates, files, statistics
from bench.results.record import Key, Record
from bench.workspace.blobs import Blobs

FORMAT = 1

MANIFEST = "run.json"
JOURNAL = "journal.jsonl"
RESULTS = "results.jsonl"
SUMMARY = "summary.json"
REPORT = "report.html"
SEAL = "seal.json"
SIGNATURE = "seal.json.sig"
TRACES = "traces"
CANDIDATES = "candidates"
PRIVATE = "private"
PROGRESS = "private/progress.jsonl"
SLURM = "private/slurm"  # the job scripts, logs and shards of a run that Slurm carried out

SEALED = (MANIFEST, JOURNAL, RESULTS, SUMMARY)

_SHAPE = {"arguments": list, "isolation": str, "controls": list, "agents": dict, "tasks": dict}


class Run:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder = folder
        self.manifest = manifest  # run.json
        self.planned = [Key(trial["task"], trial["agent"], trial["attempt"]) for trial in manifest["trials"]]
        self.agents: list[str] = list(manifest["agents"])
        self.id: str = manifest["id"]
        self._only: str | None = None
        if not all(isinstance(manifest[name], kind) for name, kind in _SHAPE.items()):
            raise ValueError("a field has the wrong type")
        for task, agent, attempt in self.planned:
            if task not in manifest["tasks"] or agent not in manifest["agents"] or not isinstance(attempt, int):
                raise ValueError("a trial of no known task or agent")

    @classmethod
    def open(cls, folder: str | Path) -> Run:
        require("folder", folder, str, os.PathLike)
        path = Path(folder, MANIFEST)
        try:
            with files.open_plain(path) as file:
                manifest = json.load(file)
            if manifest["format"] != FORMAT:
                raise InputError(path, f"has format {manifest['format']!r}, not {FORMAT}; use the bench that wrote it")
            return cls(Path(folder), manifest)
        except (FileNotFoundError, NotADirectoryError):
            raise not_a_run(Path(folder)) from None
        except OSError as error:
            raise InputError(path, f"cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(path, "is damaged; restore it from a copy") from None

    def of(self, agent: str) -> Run:
        """The same run, seen as if it had only this agent."""
        if agent not in self.agents:
            raise InputError(self.folder, f"has no agent {agent!r}; {suggest(agent, self.agents)}")
        view = Run(self.folder, self.manifest)
        view.agents, view.planned = [agent], [key for key in self.planned if key.agent == agent]
        view._only = agent
        view.summary = view.tally()
        return view

    @property
    def sealed(self) -> bool:
        """Whether it ran to its end. Only `integrity` says whether it is still as it was then."""
        return os.path.lexists(self.folder / SEAL)

    @property
    def is_audit(self) -> bool:
        """Also before it has ended, and has the findings in its summary."""
        return "audit" in self.manifest["arguments"][:1]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """summary.json; for a run that has not ended, the same over the records so far."""
        return self._object(SUMMARY) if self.sealed else self.tally()

    def tally(self) -> dict[str, Any]:
        """Counts and statistics, from the records as they are now."""
        summary = statistics.summarise(self.records(), self.records(JOURNAL), self.agents, len(self.planned))
        return {**summary, "excluded": self.manifest.get("excluded", [])}

    def lines(self, name: str) -> Iterator[tuple[int, bytes]]:
        """A file's whole lines, with their numbers. Half a line is one that is being written, or never was."""
        try:
            with files.open_plain(self.folder / name) as file:
                yield from ((number, line) for number, line in enumerate(file, 1) if line.endswith(b"\n"))
        except OSError as error:
            if self.sealed or not isinstance(error, FileNotFoundError):
                raise InputError(self.folder / name, f"cannot be read: {error.strerror}") from None

    def records(self, name: str = RESULTS) -> Iterator[Record]:
        """The standing record of each finished trial; from the JOURNAL, also the errors that a retry superseded."""
        for number, line in self.lines(name):
            try:
                record = Record.parse(line)
            except ValueError:
                raise InputError(f"{self.folder / name}:{number}", "is not a record; run `bench integrity`") from None
            if self._only in (None, record.agent):
                yield record

    def index(self) -> dict[Key, int]:
        """Where each standing record lies, for `record_at`."""
        offsets, offset = {}, 0
        for _, line in self.lines(RESULTS):
            offsets[Record.parse(line).key], offset = offset, offset + len(line)
        return offsets

    def record_at(self, offset: int) -> Record:
        with files.open_plain(self.folder / RESULTS) as file:
            file.seek(offset)
            return Record.parse(file.readline())

    def path(self, relative: str) -> Path:
        """Where a path from a record is. It cannot lead out of the run, nor into private/ without saying so."""
        path = self.folder
        for part in relative.split("/"):
            path /= part
            if part in ("", ".", "..") or "\0" in part or os.path.islink(path):
                raise InputError(self.folder, f"{relative!r} is a link, or leads out of the run; run `bench integrity`")
        return path

    def read(self, relative: str) -> bytes:
        try:
            with files.open_plain(self.path(relative)) as file:
                return file.read()
        except OSError as error:
            raise InputError(self.folder / relative, f"cannot be read: {error.strerror}") from None

    def trace(self, record: Record) -> dict[str, Any]:
        return self._object(record.trace)

    def candidate(self, record: Record) -> tuple[Candidate, Blobs]:
        if record.candidate is None:
            raise InputError(self.folder, f"{record.key} left no candidate: it ended in {record.reason}")
        name = f"{record.candidate}/{candidates.INDEX}"
        try:
            return candidates.decode(self.read(name)), Blobs(self.path(record.candidate))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(self.folder / name, "is damaged; run `bench integrity`") from None

    def detail(self, record: Record) -> str:
        """The text produced while grading, which may quote hidden data. Empty in a copy without private/."""
        if record.detail is None or not (self.folder / PRIVATE).exists():
            return ""
        return self.read(record.detail).decode(errors="replace")

    def _object(self, relative: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.read(relative)))
        except (ValueError, TypeError, RecursionError):
            raise InputError(self.folder / relative, "is damaged; run `bench integrity`") from None


def new_folder() -> Path:
    return RUNS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def not_a_run(path: Path) -> InputError:
    """People name a file in a run, the folder that holds their runs, or a bundle."""
    if not os.path.exists(path):
        return InputError(path, "is not a run: no such folder; check the spelling")
    if path.name.endswith(".tar.gz"):
        return InputError(path, "is not a run, but an archive; unpack it with `tar -xzf`, and give the folder")
    near = [*sorted(path.glob(f"*/{MANIFEST}"), reverse=True), *(above / MANIFEST for above in path.parents)]
    found = next((manifest.parent for manifest in near if os.path.isfile(manifest)), None)
    remedy = f"did you mean {found}?" if found else "give a folder that a run wrote"
    return InputError(path, f"is not a run: it has no {MANIFEST}; {remedy}")


def is_private(relative: str) -> bool:
    return relative.startswith(PRIVATE + "/")
