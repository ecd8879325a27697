"""Whether an instruction gives its task away, or holds back a name without which the task cannot be solved."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from bench.audit.findings import VALIDATION, Finding
from bench.core.task import Task
from bench.core.tree import Tree
from bench.workspace import trees
from bench.workspace.project import DOCUMENTATION

MAX_FILE_BYTES = 1 << 20
MAX_LINE = 300  # a longer one is data
MIN_TOKENS = 5  # in a quotation; fewer may well be the way to call the code

_TOKEN = re.compile(r"\w+|[^\w\s]")
_NAME = re.compile(r"[A-Za-z_]\w{2,}")
_NO_CODE = re.compile(r"""\s*(#|//|/?\*|["'`]|>>>|:\w+.*:|\.\. |(import|from|use|package)\s)""")
_SIGNATURE = re.compile(
    r"\s*(?:(?:pub(?:\(\w+\))?|export|default|async|static|const|unsafe|get|set)\s+)*"
    r"(?:(?:def|class|fn|function|func|type|struct|enum|trait|interface)\s+(?:\([^()]*\)\s*)?(\w+)"
    r"|(?!(?:if|for|while|switch|catch|with)\b)(\w+) ?\([^()]*\)\s*\{$)"
)
_ASSIGNED = re.compile(
    r"^(?:(?:pub|export|const|let|var|static)\s+)*(\w+)\s*(?::[^=]*)?=(?!=)"  # at the top of a module
    r"|\b(?:self|this|exports|prototype)\.(\w+)\s*(?::[^=]*)?=(?!=)"
    r"|^\s+(?:pub )?([A-Z]\w*)(?:,$|\s+[\w*\[\].]+$|\s*=(?!=)|\(.*\),$)"  # a field, a variant or a constant
)
# What tests define for themselves
_LOCAL = re.compile(r"(?m)^[ \t]*(\w+) :?= |\b(?:let|const|var|mut|def|fn|func|function|class|type|struct|as) (\w+)")
_MEMBER = re.compile(r"^\s+(?:pub )?(\w+): .*(?:,| = .*)$")  # a field, or a parameter on a line of its own
_PARAMETER = re.compile(r"[(,]\s*(\w+)\s*[:=]")


def findings(task: Task) -> Iterator[Finding]:
    """Both are guesses from text, so both are warnings."""
    if task.family != "repo_patch" or task.reference is None:
        return
    material, text = Material(task), "\n".join(step.instruction for step in task.steps)
    if quotes := material.quotes(text):
        what, fix = "the instruction quotes the reference", "describe the behaviour, and not the change"
        yield Finding(task.id, VALIDATION, "", "warning", "quotes_reference", what, f"it says `{quotes[0]}`", fix)
    if names := material.missing_names(text):
        what, fix = "the tests use a new name that the instruction never gives", "give it in the instruction"
        yield Finding(task.id, VALIDATION, "", "warning", "hidden_name", what, ", ".join(names[:10]), fix)


class Material:
    """The code that a task's reference adds, the files that it changes, and the tests."""

    def __init__(self, task: Task) -> None:
        assert task.reference is not None
        self._task, reference = task, task.reference
        written = _texts(reference.files)
        if reference.script:
            written[""] = _texts(reference.support).get(reference.script, "")
        written |= _lines(reference.patch or b"", "+")
        self._context = list(_lines(reference.patch or b"", " -").values())  # all that is known of an image's files
        self._changed = {path for path in written if not DOCUMENTATION.search(path)}
        lines = (line.rstrip() for path in sorted(self._changed) for line in written[path].splitlines())
        self._code = [line for line in lines if len(line) <= MAX_LINE and not _NO_CODE.match(line)]
        private = _texts(task.evaluation) | _texts(task.hidden)
        own = {reference.script, "solution.patch"}
        self._tests = {path: text for path, text in private.items() if path not in own and written.get(path) != text}

    def quotes(self, instruction: str) -> list[str]:
        """Lines of the reference's code, and pieces of them in backticks. What the tests hold too, they may need."""
        body = [line for line in self._code if not _SIGNATURE.match(line)]
        said, code = _spaced(instruction), "\n".join(map(_spaced, body))
        found = [line.strip() for line in body if _is_code(line) and _spaced(line.rstrip(";:{")) in said]
        spans = re.findall(r"`([^`\n]+)`", instruction)
        found += [span for span in spans if _is_code(span) and _spaced(span) in code]
        known = _spaced("\n".join([self._before, *self._tests.values()])) if found else ""
        return [quote for quote in dict.fromkeys(found) if _spaced(quote) not in known]

    def new_names(self) -> list[str]:
        """Those that the reference defines, and that the tests use more often than they did before."""
        tests = "\n".join(self._tests.values())
        used = Counter(_NAME.findall(tests))
        names = {name for line in self._code for name in _defined(line) if name in used}
        members = {name for line in self._code for name in _members(line) if name in used}
        names |= {name for name in members if re.search(rf"\.{name}\b|\b{name}=(?!=)", tests)}
        if not names:
            return []
        used -= Counter(name for path in self._tests for name in _NAME.findall(self._workspace.get(path, "")))
        local = {name for found in _LOCAL.findall(tests) for name in found if f".{name}" not in tests}
        return sorted(names.intersection(used) - local - set(_NAME.findall(self._before)))

    def missing_names(self, instruction: str) -> list[str]:
        given = set(_NAME.findall(instruction))
        return [name for name in self.new_names() if name not in given and not name.startswith("__")]

    @cached_property
    def _workspace(self) -> dict[str, str]:
        return _texts(self._task.brief.public)

    @cached_property
    def _before(self) -> str:
        """A script does not say which files it changes."""
        texts = [text for path, text in self._workspace.items() if path in self._changed or "" in self._changed]
        return "\n".join(texts + self._context)


def _defined(line: str) -> Iterator[str]:
    if signature := _SIGNATURE.match(line):
        yield signature[1] or signature[2]
    elif assigned := _ASSIGNED.search(line):
        yield next(filter(None, assigned.groups()))


def _members(line: str) -> list[str]:
    """Only Python's callers name a function's parameters."""
    return _PARAMETER.findall(line) if "def " in line else _MEMBER.findall(line)


def _is_code(text: str) -> bool:
    """Neither prose, nor a bare name or call."""
    tokens = _TOKEN.findall(text)
    is_call = re.fullmatch(r"\s*[\w.:]+(\([\w.]*\))?[;,]?\s*", text)
    return len(tokens) >= MIN_TOKENS and not is_call and bool(re.search(r"[-+*/%=<>(\[|&]", text))


def _spaced(text: str) -> str:
    return f" {' '.join(_TOKEN.findall(text))} "


def _lines(patch: bytes, marks: str) -> dict[str, str]:
    """For each file, the lines of its hunks that start with one of these characters."""
    _, *pieces = re.split(r'(?m)^\+\+\+ "?(?:b/)?([^\t\r\n"]+).*\n(?=@@ )', patch.decode(errors="replace"))
    files = zip(pieces[::2], pieces[1::2], strict=True)
    return {path: "\n".join(re.findall(rf"(?m)^[{marks}](.*)", hunks)) for path, hunks in files}


def _texts(tree: Tree) -> dict[str, str]:
    files = (entry for entry in trees.entries(tree) if entry.kind == "file" and entry.size <= MAX_FILE_BYTES)
    return {entry.path: entry.read().decode(errors="replace") for entry in files}
