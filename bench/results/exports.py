"""A run in other programs' formats."""

import codecs
import csv
import json
import os
import re
import tarfile
from collections.abc import Iterator
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

from bench.core.errors import InputError
from bench.core.text import printable
from bench.core.verdict import REASONS
from bench.results import files
from bench.results.folder import JOURNAL, REPORT, SEAL, SEALED, SIGNATURE, Run, is_private
from bench.results.record import Record
from bench.results.spending import USAGE
from bench.workspace import patch, policy

_ELEMENTS = {"failed": "failure", "error": "error", "ungraded": "skipped"}
_NOT_XML = re.compile("[\ufffe\uffff]")
CSV_FIELDS = ("task", "agent", "attempt", "family", "outcome", "reason", "score", "assurance", "isolation", "seconds")

# Where the list separator is ";" or a tab, a spreadsheet starts a new cell after one, quotes or no quotes.
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def write_bundle(run: Run, file: BinaryIO) -> None:
    """The shareable part of a run as one archive, in which `integrity` still holds."""
    if not run.sealed:
        raise InputError(run.folder, "has not ended, so a reviewer could not check it; finish it with `run --resume`")
    first: dict[tuple[int, int], str] = {}  # the first name of each file that has several
    with tarfile.open(fileobj=file, mode="w|gz") as archive:
        for name in _shareable(run):
            with files.open_plain(run.path(name)) as content:
                member, status = tarfile.TarInfo(f"{run.folder.resolve().name}/{name}"), os.fstat(content.fileno())
                member.size, member.mtime = status.st_size, int(status.st_mtime)
                other = first.setdefault((status.st_dev, status.st_ino), member.name) if status.st_nlink > 1 else ""
                if other and other != member.name:
                    member.type, member.linkname, member.size = tarfile.LNKTYPE, other, 0
                archive.addfile(member, content)


def _shareable(run: Run) -> Iterator[str]:
    """Only what the run itself names, so that nothing which was left in its folder goes out with it."""
    yield from (*SEALED, SEAL)
    yield from (name for name in (SIGNATURE, REPORT) if (run.folder / name).exists())
    for name in dict.fromkeys(path for record in run.records(JOURNAL) for path in record.files.values()):
        if not is_private(name):
            path = run.path(name)
            yield from (f"{name}/{inner}" for inner in sorted(os.listdir(path))) if path.is_dir() else [name]


def write_junit(run: Run, file: BinaryIO) -> None:
    """JUnit XML, for CI systems: a suite for each agent, a case for each trial."""

    def tag(element: str, end: str = ">", /, **attributes: object) -> None:
        texts = {key: quoteattr(_NOT_XML.sub("\ufffd", printable(str(value)))) for key, value in attributes.items()}
        file.write(f"<{element}{''.join(f' {key}={text}' for key, text in texts.items())}{end}\n".encode())

    def counts(part: dict[str, float]) -> dict[str, float]:
        names = {"tests": "total", "failures": "failed", "errors": "errors", "skipped": "ungraded", "time": "seconds"}
        return {attribute: part[name] for attribute, name in names.items()}

    repeated = any(key.attempt > 1 for key in run.planned)
    summary = run.tally()
    file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
    tag("testsuites", **counts(summary))
    for agent, totals in summary["agents"].items():
        tag("testsuite", name=agent, **counts(totals))
        for record in (record for record in run.records() if record.agent == agent):
            name = f"{record.task} #{record.attempt}" if repeated else record.task
            tag("testcase", classname=agent, time=record.seconds, name=name)
            if element := _ELEMENTS.get(record.outcome):
                tag(element, "/>", message=f"{record.reason}: {REASONS.get(record.reason, ('', 'unknown'))[1]}")
            tag("/testcase")
        tag("/testsuite")
    tag("/testsuites")


def write_csv(run: Run, file: BinaryIO) -> None:
    """CSV with a row for each trial, in which no cell is a formula."""
    file.write(codecs.BOM_UTF8)  # without it, Excel takes the file for a legacy encoding
    rows = csv.writer(codecs.getwriter("utf-8")(file))
    rows.writerow([*CSV_FIELDS, "changed", "denials", "violations", *USAGE, "trace"])
    for record in run.records():
        cells = [*(getattr(record, name) for name in CSV_FIELDS), record.changed, len(record.denials)]
        cells += [len(record.violations), *(record.usage.get(name) for name in USAGE), record.trace]
        rows.writerow([_inert(cell) for cell in cells])


def _inert(cell: object) -> object:
    if cell is None or isinstance(cell, int | float):
        return cell
    return _FORMULA.sub(r"\1'", printable(str(cell)))


def write_predictions(run: Run, file: BinaryIO, private: bool = False) -> None:
    """SWE-bench's predictions: a line for each trial, with the patch that was graded."""
    records = sorted(run.records(), key=lambda record: record.key)
    # SWE-bench keeps one line for an instance, so it would silently score a mixture of the agents.
    agents = sorted({record.agent for record in records})
    if len(agents) > 1:
        raise InputError(run.folder, f"has several agents; choose one with --agent: {', '.join(agents)}")
    held = [record for record in records if record.candidate and is_private(record.candidate)]
    if held and not private:
        if run.manifest["agents"][agents[0]].get("private"):
            raise InputError(
                run.folder, f"{agents[0]}'s patches are hidden data; export another agent's, or add --private"
            )
        raise InputError(
            run.folder,
            f"the work of {held[0].key} holds a key or the value of an --env; add --private to export it as it is",
        )
    for record in records:
        name = record.agent if record.attempt == 1 else f"{record.agent}#{record.attempt}"
        row = {"instance_id": record.task, "model_name_or_path": name, "model_patch": _patch(run, record)}
        file.write(json.dumps(row).encode() + b"\n")


def _patch(run: Run, record: Record) -> str:
    """A trial with nothing to grade gets an empty patch, and so stays in the denominator."""
    if record.candidate is None or record.reason == "protected_path":
        return ""
    candidate, blobs = run.candidate(record)
    dropped = set(run.trace(record).get("dropped", ()))
    denied = record.denied_paths  # by a verifier, too
    made = enumerate(candidate.steps[-1].changes)
    changes = policy.notable(change for place, change in made if place not in dropped and change.path not in denied)
    return patch.diff(changes, blobs).decode(errors="surrogateescape")
