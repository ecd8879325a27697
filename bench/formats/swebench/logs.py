"""The logs of Python's test runners, read as SWE-bench reads them.

The published lists of tests were made by upstream's parsers and hold their quirks: ids cut at a space, and a test named
`[100%]`. A better parser would find none of those. So each dialect here yields what upstream's does, in linear time.
A later line about a test replaces an earlier one.
"""

import re
from collections.abc import Callable, Iterable, Iterator

Results = Iterator[tuple[str, str]]  # a test's name, and the word for how it ended

WORDS = ("PASSED", "FAILED", "ERROR", "SKIPPED", "XFAIL")

# Upstream names a parser after each Python repository. These are the ones that differ, with all the names of each.
_NAMES = {
    "pytest": "pytest astroid flask marshmallow pvlib pvlib-python pyvista sqlfluff xarray",
    "options": "pytest_options pydicom requests pylint",
    "v2": "pytest_v2 astropy scikit scikit-learn sphinx",
    **{name: name for name in ("django", "matplotlib", "seaborn", "sympy")},
}
PYTHON = {name: dialect for dialect, names in _NAMES.items() for name in names.split()}

_COLOUR = re.compile(r"\[\d+m")
_CONTROL = dict.fromkeys(range(1, 32))
_DJANGO_VERSION_TEST = "--version is equivalent to version"  # upstream counts it as passed wherever it appears


def parse(dialect: str, log: str) -> dict[str, str]:
    return dict(DIALECTS[dialect](log.split("\n")))


def plain(line: str) -> str:
    return _COLOUR.sub("", line).translate(_CONTROL)


def _pytest(lines: Iterable[str]) -> Results:
    """The summary of `pytest -rA`."""
    for line in lines:
        if line.startswith(WORDS):
            words = (line.replace(" - ", " ") if line.startswith("FAILED") else line).split()
            if _names_a_test(words):
                yield words[1], words[0]


def _names_a_test(words: list[str]) -> bool:
    """`SKIPPED [3] file:line` counts tests, and names none."""
    return len(words) > 1 and not (words[0] == "SKIPPED" and re.fullmatch(r"\[\d+\]", words[1]))


def _options(lines: Iterable[str]) -> Results:
    """A parameter that is an absolute path keeps only its last part."""
    for name, word in _pytest(lines):
        test, _, rest = name.partition("[")
        option, closed, _ = rest.rpartition("]")
        if option.startswith("/") and not option.startswith("//") and "*" not in option:
            option = option[option.rindex("/") :]
        yield f"{test}[{option}]" if closed else name, word


def _matplotlib(lines: Iterable[str]) -> Results:
    return _pytest(line.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3") for line in lines)


def _v2(lines: Iterable[str]) -> Results:
    """In colour, with spaces in ids, and with the word after the id as well as before."""
    for line in map(plain, lines):
        if line.startswith(WORDS):
            words = (line.partition(" - ")[0] if line.startswith("FAILED") else line).split()
            if _names_a_test(words):
                yield " ".join(words[1:]), words[0]
        elif line.endswith(WORDS) and len(words := line.split()) > 1:
            yield " ".join(words[:-1]), words[-1]


def _v2_cut(lines: Iterable[str]) -> Results:
    """As it was when SWE-Gym and SWE-rebench copied it, with ids cut at a space."""
    for line in map(plain, lines):
        if line.startswith(WORDS):
            yield from _pytest([re.sub(r"^FAILED\s*+\[[^\]]*+\]", "FAILED", line)])
        elif line.endswith(WORDS) and len(words := line.split()) > 1:
            yield words[0], words[1]


def _seaborn(lines: Iterable[str]) -> Results:
    for line in lines:
        first, second, *_ = *line.split(maxsplit=2), "", ""
        if second and line.startswith("FAILED"):
            yield second, "FAILED"
        elif " PASSED " in line:
            if second == "PASSED":
                yield first, "PASSED"
        elif second and line.startswith("PASSED"):
            yield second, "PASSED"


def _sympy(lines: Iterable[str]) -> Results:
    endings = {" ok": "PASSED", " F": "FAILED", " E": "ERROR"}
    for line in lines:
        if ".py:" in (heading := line.partition(" ")[2].rpartition(" ")[0]):  # ____ file.py:test ____
            yield heading, "FAILED"
        line = line.strip()
        if line.startswith("test_"):
            yield from ((line.split()[0], word) for ending, word in endings.items() if line.endswith(ending))


def _django(lines: Iterable[str]) -> Results:
    """`test ... ok`, where the test's own output may come between the two, and a docstring stands for the name."""
    started, interrupted, before, late = None, None, "", []
    for raw in lines:
        line = raw.strip()
        if _DJANGO_VERSION_TEST in line:
            yield _DJANGO_VERSION_TEST, "PASSED"
        if " ... " in line:
            started = line.partition(" ... ")[0]
        if line.endswith((" ... ok", " ... OK", " ...  OK")):
            if line.startswith("Applying sites.0002_alter_domain_unique...test_no_migrations"):
                line = line.partition("...")[2]
            yield line.rpartition(" ... ")[0], "PASSED"
        if " ... skipped" in line:
            yield line.partition(" ... skipped")[0], "SKIPPED"
        for said, word in (("FAIL", "FAILED"), ("ERROR", "ERROR")):
            if line.endswith(f" ... {said}"):
                yield line.partition(f" ... {said}")[0], word
            if line.startswith(f"{said}:") and len(words := line.split()) > 1:
                yield words[1], word
        if line.startswith("ok") and started is not None:
            yield started, "PASSED"

        # The runner's buffered banner can land inside a test's line, with other ` ... ` lines in it.
        name, banner, _ = raw.partition(" ... Testing against Django installed in ")
        if banner and interrupted is None:
            interrupted = name
        if raw == "ok" and interrupted is not None and before.endswith(" silenced)."):
            late.append(interrupted)
            interrupted = None
        before = raw
    yield from ((name, "PASSED") for name in late)


DIALECTS: dict[str, Callable[[Iterable[str]], Results]] = {
    "pytest": _pytest,
    "options": _options,
    "v2": _v2,
    "v2_cut": _v2_cut,
    "matplotlib": _matplotlib,
    "seaborn": _seaborn,
    "sympy": _sympy,
    "django": _django,
}
