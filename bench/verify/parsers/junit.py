"""JUnit XML, which runners for nearly every language can write."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from xml.parsers import expat

from bench.core.task import Shared
from bench.core.tree import Inline
from bench.sandbox import FILES, Result
from bench.verify.parsers import MAX_BYTES, Report, Status, substituted, worse
from bench.workspace import globs
from bench.workspace.workspace import Workspace

_ENDINGS: dict[str, Status] = {"failure": "failed", "error": "failed", "skipped": "skipped"}
_NOT_RUN = ("notrun", "skipped", "disabled")
_CONTROLS = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
_NOT_XML = re.compile(rb"<\?xml [^<>]*\?>|<\?php|&#(?:x0*+1[bB]|0*+27|x?0++);|\xef\xbf[\xbe\xbf]")
_CASE = re.compile(rb"""<testcase(?=[\s/>])(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+>""")
_SECTIONS = {b"<!--": b"-->", b"<![CDATA[": b"]]>", b"<?": b"?>"}
_WILDCARD = re.compile(r"[*?{]")
_NODE = "<!-- duration_ms "  # how `node --test` ends its report
_MAX_SUITE_CHARACTERS = 500  # of the suites' names in a test's, which are repeated for each


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox = workspace.sandbox
    named = [] if check.report else _named_files(check.command)
    inputs = list(takewhile(lambda name: _is_input(workspace.read(name, MAX_BYTES)), named))
    path = check.report or next(iter(named[len(inputs) :]), None)
    argv = check.command
    if path and path.startswith("/"):  # the harness cannot read everywhere, so the report goes where it can
        argv = substituted(argv, re.escape(path), sandbox.path(f"{FILES}/report.xml"))
        path = f"{FILES}/report.xml"
    elif path and not _WILDCARD.search(path) and os.path.normpath(path) != ".":
        # Emptied first, so that a report which the agent planted is never read.
        workspace.write_tree(Inline.of({os.path.normpath(path): b""}))
        if not path.endswith(".xml"):  # the command may want a folder here
            workspace.remove(os.path.join(workspace.workdir, os.path.normpath(path)))
    result = sandbox.run(argv, timeout=sandbox.plan.limits.verify_seconds)
    several = _files(check.report, workspace) if check.report and not result.stopped else []
    sandbox.stop()
    # What looked like an input may have been the agent's file in the report's place, which the command has replaced.
    path = next((name for name in inputs if could_be_part(workspace.read(name, MAX_BYTES) or b"")), path)
    data = (workspace.read(path, MAX_BYTES) or _joined(several, workspace)) if path else result.stdout
    if len(data) > MAX_BYTES:
        return result, Report(problem=f"the output is over {MAX_BYTES >> 20} MB, which is too much for a JUnit report")
    return result, replace(parse(data), data=data)


def _files(report: str, workspace: Workspace) -> list[str]:
    """The XML files that a pattern matches, or that are in a folder."""
    pattern = os.path.normpath(report)
    if pattern.endswith(".xml") and not _WILDCARD.search(pattern):
        return []
    top = "/".join(takewhile(lambda part: not re.search(r"[*?{\[]", part), pattern.split("/")))
    sandbox = workspace.sandbox
    found = sandbox.run(["find", f"./{top}", "-name", "*.xml", "-print0"], timeout=sandbox.plan.limits.verify_seconds)
    if found.stopped:  # a list that is cut short could leave out a failure
        return []
    paths = (os.path.normpath(os.fsdecode(path)) for path in found.stdout.split(b"\0") if path)
    return sorted(path for path in paths if globs.covers((pattern,), path))


def _joined(paths: Sequence[str], workspace: Workspace) -> bytes:
    """The reports among these files, in a row. Nothing if one cannot be read, since it may hold a failure."""
    joined = bytearray()
    for path in paths:
        data = workspace.read(path, MAX_BYTES)
        if data is None:
            return b""
        if b"<testsuite" in (text := _as_utf8(data)):
            joined += text
        if len(joined) > MAX_BYTES:
            break
    return bytes(joined)


def parse(data: bytes) -> Report:
    """Reads one report, or several in a row, with any other output before and after. A test is `classname.name`."""
    text = _cleaned(_as_utf8(data)).decode(errors="replace")
    start, last = text.find("<testsuite"), max(text.rfind("</testsuite"), text.rfind("<testsuite"))
    if not 0 <= start < last:
        return Report(problem="there is no JUnit report with tests in it")

    reader = _Reader(by_node=_NODE in text)
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = reader.opened, reader.closed
    try:
        # Inside an element of ours there can be no DOCTYPE, and so no entity that expands or names a file.
        parser.Parse(f"<reports>{text[start : text.find('>', last) + 1]}</reports>", True)
    except expat.ExpatError as error:
        return Report(problem=f"the JUnit report is not well-formed: {error}")
    return reader.report if reader.report.tests else Report(problem="the JUnit report lists no test")


@dataclass
class _Case:
    name: str
    aliases: tuple[str, ...] = ()
    status: Status = "passed"
    is_todo: bool = False


class _Reader:
    """Node gives every test the class `test`, so there a test is named by the suites that it lies in."""

    def __init__(self, by_node: bool) -> None:
        self.report = Report()
        self._by_node = by_node
        self._suites = [""]  # for each open one, how the names of its tests begin
        self._cases: list[_Case] = []

    def opened(self, tag: str, attributes: dict[str, str]) -> None:
        name, group = attributes.get("name", ""), attributes.get("classname", "")
        own = name.replace("&quot;", '"')  # Node escapes a quote twice
        if tag == "testsuite":
            self._suites.append(f"{self._suites[-1]}{own} > "[-_MAX_SUITE_CHARACTERS:] if name else self._suites[-1])
        elif tag == "testcase":
            case = _Case(".".join(filter(None, (group, name))))
            if self._by_node and group == "test":
                case = _Case(self._suites[-1] + own, (case.name, f"test.{own}"))
            case.status = "skipped" if attributes.get("status") in _NOT_RUN else "passed"
            self._cases.append(case)
        elif tag in _ENDINGS and self._cases:
            case = self._cases[-1]
            case.status = worse(case.status, _ENDINGS[tag])
            case.is_todo |= tag == "skipped" and attributes.get("type") == "todo"
        elif tag in _ENDINGS:
            self.report.add(f"({tag} outside any test)", _ENDINGS[tag])

    def closed(self, tag: str) -> None:
        if tag == "testsuite":
            self._suites.pop()
        elif tag == "testcase":
            case = self._cases.pop()
            status = "skipped" if case.is_todo else case.status  # such a test is allowed to fail
            self.report.add(case.name, status)
            for alias in case.aliases:
                self.report.aliases[alias] = worse(status, self.report.aliases.get(alias, status))


def could_be_part(data: bytes) -> bool:
    """Whether this file, printed among others, could add a test case to a report or hide one."""
    return any(b"<testcase" in text or _is_unfinished(text) for text in _readings(data))


def names(data: bytes, limit: int) -> list[str]:
    """The name in each of the first `limit` test cases, whether or not the text around them is XML."""
    tags = islice(chain.from_iterable(map(_CASE.finditer, _readings(data))), limit)
    reports = (parse(b"<testsuite>" + tag[0][:-1].removesuffix(b"/") + b"/></testsuite>") for tag in tags)
    return [next(iter(report.tests), "") for report in reports]


def _named_files(command: Sequence[str]) -> list[str]:
    """The XML files that a command names, last first."""
    words = re.findall(r"[^\s='\">]+\.xml\b", " ".join(command))
    return [word for word in reversed(words) if not re.search(r"[*?$]|\bpom\.xml", word)]


def _is_input(data: bytes | None) -> bool:
    """Whether a file holds something other than a report, such as a runner's settings, and so must not be emptied."""
    return bool(data and not could_be_part(data))


def _is_unfinished(text: bytes) -> bool:
    """Whether the next file could complete a test case's tag, or would be inside a comment or the like."""
    for opening, closing in _SECTIONS.items():
        start = text.rfind(opening)
        if start >= 0 and text.find(closing, start + len(opening)) < 0:
            return True
    start = text.rfind(b"<")
    last = text[start : start + 16].partition(b"&")[0]
    return start >= 0 and any(opening.startswith(last) for opening in (b"<testcase", *_SECTIONS))


def _readings(data: bytes) -> set[bytes]:
    """In a row of files, the first decides the encoding of all."""
    return {_cleaned(each) for each in {data, _as_utf8(data)}}


def _as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data)
    return data if encoding.startswith("utf-8") else data.decode(encoding, "replace").encode()


def _cleaned(data: bytes) -> bytes:
    return _NOT_XML.sub(b"", data.translate(None, _CONTROLS))
