"""JUnit XML, which runners for nearly every language can write."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from xml.parsers import expat

from bench.core.task import Shared
from bench.core.tree import Inline
from bench.sandbox import FILES, Result
from bench.verify.parsers import MAX_BYTES, Report, Status, substituted
from bench.workspace.workspace import Workspace

_ENDINGS: dict[str, Status] = {"failure": "failed", "error": "failed", "skipped": "skipped"}
_NOT_RUN = ("notrun", "skipped", "disabled")
_CONTROLS = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
_NOT_XML = re.compile(rb"<\?xml [^<>]*\?>|<\?php|&#(?:x0*+1[bB]|0*+27|x?0++);")
_CASE = re.compile(rb"""<testcase(?=[\s/>])(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+>""")
_SECTIONS = {b"<!--": b"-->", b"<![CDATA[": b"]]>", b"<?": b"?>"}


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox = workspace.sandbox
    named = [] if check.report else _named_files(check.command)
    inputs = list(takewhile(lambda name: _is_input(workspace.read(name, MAX_BYTES)), named))
    path = check.report or next(iter(named[len(inputs) :]), None)
    argv = check.command
    if path and path.startswith("/"):  # the harness cannot read everywhere, so the report goes where it can
        argv = substituted(argv, re.escape(path), sandbox.path(f"{FILES}/report.xml"))
        path = f"{FILES}/report.xml"
    elif path:  # emptied first, so that a report which the agent planted is never read
        workspace.write_tree(Inline.of({os.path.normpath(path): b""}))
    result = sandbox.run(argv, timeout=sandbox.plan.limits.verify_seconds)
    sandbox.stop()
    # What looked like an input may have been the agent's file in the report's place, which the command has replaced.
    path = next((name for name in inputs if could_be_part(workspace.read(name, MAX_BYTES) or b"")), path)
    data = (workspace.read(path, MAX_BYTES) or b"") if path else result.stdout
    if len(data) > MAX_BYTES:
        return result, Report(problem=f"the output is over {MAX_BYTES >> 20} MB, which is too much for a JUnit report")
    return result, replace(parse(data), data=data)


def parse(data: bytes) -> Report:
    """Reads one report, or several in a row, with any other output before and after. A test is `classname.name`."""
    text = _cleaned(_as_utf8(data)).decode(errors="replace")
    start, last = text.find("<testsuite"), text.rfind("</testsuite")
    if not 0 <= start < last:
        return Report(problem="there is no JUnit report with tests in it")

    report = Report()
    open_cases: list[str] = []

    def opened(tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            open_cases.append(".".join(filter(None, (attributes.get("classname"), attributes.get("name")))))
            report.add(open_cases[-1], "skipped" if attributes.get("status") in _NOT_RUN else "passed")
        elif tag in _ENDINGS:
            report.add(open_cases[-1] if open_cases else f"({tag} outside any test)", _ENDINGS[tag])

    def closed(tag: str) -> None:
        if tag == "testcase":
            open_cases.pop()

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    try:
        # Inside an element of ours there can be no DOCTYPE, and so no entity that expands or names a file.
        parser.Parse(f"<reports>{text[start : text.find('>', last) + 1]}</reports>", True)
    except expat.ExpatError as error:
        return Report(problem=f"the JUnit report is not well-formed: {error}")
    return report if report.tests else Report(problem="the JUnit report lists no test")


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
