"""JUnit XML, which runners for nearly every language can write."""

import json
import os
import re
from xml.parsers import expat

from bench.core.task import Shared
from bench.core.tree import Inline
from bench.sandbox import FILES, Result
from bench.verify.parsers import MAX_BYTES, Report, Status, substituted
from bench.workspace.workspace import Workspace

_ENDINGS: dict[str, Status] = {"failure": "failed", "error": "failed", "skipped": "skipped"}
_NOT_RUN = ("notrun", "skipped", "disabled")
_NOT_XML = re.compile(r"<\?xml [^<>]*\?>|[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:x0*1[bB]|0*27|x?0+);")


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox = workspace.sandbox
    named = re.findall(r"[^\s='\">]+\.xml\b", " ".join(check.command))
    path = check.report or next((word for word in reversed(named) if not re.search(r"[*?$]|\bpom\.xml", word)), None)
    argv = check.command
    if path and path.startswith("/"):  # the harness cannot read everywhere, so the report goes where it can
        argv = substituted(argv, re.escape(path), sandbox.path(f"{FILES}/report.xml"))
        path = f"{FILES}/report.xml"
    elif path:  # emptied first, so that a report which the agent planted is never read
        workspace.write_tree(Inline.of({os.path.normpath(path): b""}))
    result = sandbox.run(argv, timeout=sandbox.plan.limits.verify_seconds)
    sandbox.stop()
    return result, parse((workspace.read(path, MAX_BYTES) or b"") if path else result.stdout)


def parse(data: bytes) -> Report:
    """Reads one report, or several in a row, with any other output before and after. A test is `classname.name`."""
    text = _NOT_XML.sub("", data.decode(json.detect_encoding(data), "replace"))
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
