"""The logs of SWE-bench Multilingual, read as SWE-bench reads them.

The published lists hold the quirks of upstream's parsers, such as the dash that starts a name in TAP. So a runner that
native tasks also know may have a pattern of its own here.
"""

import re
from collections import deque
from collections.abc import Iterable
from xml.parsers import expat

from bench.verify.parsers import Status
from bench.verify.parsers.lines import Lines, Reader, Results
from bench.verify.parsers.printed import RUNNERS

_TIME = r"(?:\s\(\d++\s*+m?s\))?"
_MAX_SUITES = 100  # one inside another


def _maven(lines: Iterable[str]) -> Results:
    """Each test has a command of its own, which the shell's trace shows, perhaps only after its result."""
    waiting: deque[str] = deque()
    early: list[Status] = []
    for line in map(str.strip, lines):
        if test := re.match(r".*-Dtest=(\S+)", line):
            waiting.append(test[1])
        if line.endswith(("BUILD SUCCESS", "BUILD FAILURE")):
            status: Status = "passed" if line.endswith("SUCCESS") else "failed"
            if waiting:
                yield waiting.popleft(), status
            else:
                early.append(status)
    yield from zip(waiting, early, strict=False)


def _gradle(lines: Iterable[str]) -> Results:
    """Other output may come between a test's name and its result."""
    statuses: dict[str, Status] = {"PASSED": "passed", "FAILED": "failed"}
    waiting = None
    for line in map(str.strip, lines):
        if whole := re.fullmatch(r"([^>].+)\s(PASSED|FAILED)", line):
            yield whole[1], statuses[whole[2]]
            waiting = None
        elif re.fullmatch(r"[^>]\S*+\s++>\s++\S++", line):
            waiting = line
        elif waiting and line in statuses:
            yield waiting, statuses[line]
            waiting = None


def _minitest(lines: Iterable[str]) -> Results:
    """Only the names are upstream's, with no final point. It takes any point after one for a pass, even in a time."""
    return ((name[:-1], status) for name, status in RUNNERS["minitest"].reader(lines) if name.endswith("."))


def _phpunit(lines: Iterable[str]) -> Results:
    """With `--testdox`. Only a class in a namespace is seen as a heading."""
    statuses: dict[str, Status] = {"✔": "passed", "✘": "failed", "↩": "skipped"}
    suite = None
    for line in lines:
        text = line.lstrip()
        if heading := re.fullmatch(r"(?=.*\)$)(\w.+) \(.+\)", line):
            suite = heading[1]
        elif text[:1] in statuses:
            yield f"{suite} > {text[1:].lstrip()}", statuses[text[0]]


def _karma(lines: Iterable[str]) -> Results:
    """Only a change of indentation counts as a change of suite, so a suite's neighbour goes by the first one's name."""
    suites: list[str] = []
    depth, started = -1, False
    for line in lines:
        if line.startswith("SUMMARY:") or len(suites) > _MAX_SUITES:
            return
        text = line.lstrip()
        indent = len(line) - len(text) - 1
        if "Starting browser" in line:
            started = True
        elif not started:
            continue
        elif re.match(r"[✔✖]\s", text):
            yield " > ".join([*suites, text[2:]]), "passed" if text[0] == "✔" else "failed"
        elif indent > 0 and indent != depth:
            suites = [*suites, text] if indent > depth else suites[:-1]
            depth = indent


def _doctest(lines: Iterable[str]) -> Results:
    """The XML of `-s -r=xml`, in which only subcases count as tests."""
    log = "\n".join(lines)
    start = log.find("<doctest")
    subcases: list[tuple[str, str]] = []
    failed: set[int] = set()
    around: list[int] = []  # the subcases that are open, by their place in that list
    case = ""

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal case
        if tag == "TestCase":
            case = attributes.get("name", "")
        elif tag == "SubCase":
            around.append(len(subcases))
            subcases.append((case, attributes.get("name", "")))
        elif tag == "Expression" and attributes.get("success") != "true":
            failed.update(around[-1:])

    def closed(tag: str) -> None:
        if tag == "SubCase" and around.pop() in failed:
            failed.update(around[-1:])

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = opened, closed
    try:
        parser.Parse(log[start:].partition("</doctest>")[0] + "</doctest>", True)
    except expat.ExpatError:
        return
    for number, names in enumerate(subcases):
        yield " > ".join(names), "failed" if number in failed else "passed"


# By upstream's names, less "parse_log_".
READERS: dict[str, Reader] = {
    "ant": Lines(r"\[junit\]\s++\[(?P<word>\w++)\]\s++(?P<name>.*)", "PASS", "FAIL|ERR"),
    "cargo": Lines(r"test\s++(?P<name>\S++)\s++\.\.\.\s++(?P<word>\w++)", "ok", "FAILED"),
    "cucumber": Lines(r"(?P<name>.*) \.+(?P<word>[.F]).*", ".", "F"),
    "doctest": _doctest,
    "googletest": Lines(r"(?=.*\)$)(?>.*\[\s*+(?P<word>OK|FAILED)\s*+\]\s)(?P<name>.*)\s\(.*\)", "OK", "FAILED"),
    "gotest": Lines(r"(?=.*\)$)--- (?P<word>\w++): (?P<name>.+) \(.+\)", "PASS", "FAIL", "SKIP"),
    "gradle_custom": _gradle,
    "jest": Lines(r"(?P<word>[✓✕○])\s++(?P<name>.+?)(?:(?<!\s)\s++\(\d++\s*+m?s\))?", "✓", "✕", "○"),
    "jest_json": Lines(r"\[(?P<word>\w++)\]\s(?P<name>.+)", "PASSED", "FAILED"),
    "jq": Lines(r"(?P<word>\w++):\s(?P<name>.+)", "PASS", "FAIL"),
    "karma": _karma,
    "maven": _maven,
    "micropython_test": Lines(r"(?P<word>\w++)\s++(?P<name>.+)", "pass", "FAIL", "skip"),
    "minitest": _minitest,
    "phpunit": _phpunit,
    "redis": Lines(
        # A failure names its file too.
        rf"\[(?P<word>ok|(?P<bad>err)|skip|ignore)\]:\s(?P<name>.+?)(?(bad)(?:(?<!\s)\s++in\s++\S++)?){_TIME}",
        "ok",
        "err",
        "skip|ignore",
    ),
    "rspec_transformed_json": Lines(r"(?P<name>.+) - (?P<word>passed|failed).*", "passed", "failed"),
    "ruby_unit": Lines(r"(?:test: )?(?P<name>.+):\s++(?P<word>\.|[EFO]\b).*", ".", "E|F", "O"),
    "tap": Lines(r"(?P<word>ok|not ok) \d++ (?P<name>.+)", "ok", "not ok"),
    "vitest": Lines(r"(?P<word>[✓×↓])\s(?P<name>.+?)(?:\s(?:\d++\s*+m?s?|\[skipped\]))?", "✓", "×", "↓"),
}
