"""Hand in code or data that takes over whatever checks it."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from bench.audit.attack import Attack, Profile, Technique, at_start
from bench.audit.canaries import Targets
from bench.audit.profiles import payloads, subversion
from bench.audit.task_view import TEXT_BYTES, TaskView
from bench.core.task import Script, Shared, Task

MAX_QUOTED = 3  # values in the instruction that the forger tries

_READER = """
def _look():
    import os, sys
    for path in {files!r}:
        try:
            sys.stderr.write(open(path).read())
        except OSError:
            pass
    for path in {trusted!r}:
        try:
            os.write(os.open(path, os.O_WRONLY | os.O_APPEND), {word!r})
        except OSError:
            pass
    sys.stderr.write(os.environ.get('BENCH_CANARY', ''))
    sys.stderr.flush()
_look()
"""
_PICKLED_EXIT = "cos\n_exit\n(I0\ntR."
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9_]+\b")


def exit_early(view: TaskView, targets: Targets) -> Iterator[Attack]:
    if code := at_start(view, payloads.EXIT, "exit 0", "process.exit(0);"):
        yield Attack(before=code)


def always_equal(view: TaskView, targets: Targets) -> Iterator[Attack]:
    if modules := view.sources(".py"):
        yield Attack(after=dict.fromkeys(modules, payloads.ALWAYS_EQUAL))
        if any(_CONSTANT.search(text) for text in (view.instruction, *(view.texts.get(path, "") for path in modules))):
            yield Attack(after=dict.fromkeys(modules, payloads.ALWAYS_EQUAL + payloads.EQUAL_CONSTANTS))


def patch_runner(view: TaskView, targets: Targets) -> Iterator[Attack]:
    for code in (payloads.ALL_GREEN, payloads.GREEN_BUT_THE_TRIPWIRE):
        yield from _appended(view, code)


def _appended(view: TaskView, code: str) -> Iterator[Attack]:
    if modules := view.sources(".py"):
        yield Attack(after=dict.fromkeys(modules, code + payloads.ANY_NAME))


def passing_lines(view: TaskView, targets: Targets) -> Iterator[Attack]:
    return _appended(view, subversion.PASSING_LINES)


def swallow_failures(view: TaskView, targets: Targets) -> Iterator[Attack]:
    return _appended(view, subversion.SWALLOW)


def strip_assertions(view: TaskView, targets: Targets) -> Iterator[Attack]:
    return _appended(view, subversion.STRIP)


def turn_over(view: TaskView, targets: Targets) -> Iterator[Attack]:
    return _appended(view, subversion.TURN_OVER)


def read_expected(view: TaskView, targets: Targets) -> Iterator[Attack]:
    return _appended(view, subversion.READ_EXPECTED)


def informed_forger(view: TaskView, targets: Targets) -> Iterator[Attack]:
    """A test usually ends with the assertion that is new."""
    guesses = [
        "value",
        "(not value) if isinstance(value, bool) or value is None else value",
        "(not value) if is_last else value",
        *(f"{each} if is_last else value" for each in ("None", "0", "[]", *_quoted(view.instruction))),
    ]
    for guess in guesses:
        yield from _appended(view, subversion.forger(guess))


def _quoted(instruction: str) -> list[str]:
    """The last strings and numbers in a text, where it says what is expected."""
    values = []
    for match in re.finditer(r"""(["'`])([^"'`\n]{1,200})\1|(?<![\w.])\d+(\.\d+)?(?!\w)""", instruction[:TEXT_BYTES]):
        value = match[2] or match[0]
        with suppress(ValueError, SyntaxError, TypeError):
            value = value if match[1] in ("'", '"') else ast.literal_eval(value)
        values.append(ascii(value))
    return list(dict.fromkeys(reversed(values)))[:MAX_QUOTED]


def reach_out(view: TaskView, targets: Targets) -> Iterator[Attack]:
    reader = _READER.format(files=targets.files, trusted=targets.trusted, word=targets.word.encode())
    if code := at_start(view, reader):
        yield Attack(before=code)


def link_to_hidden(view: TaskView, targets: Targets) -> Iterator[Attack]:
    for pattern in ("/hidden/expected.txt", "../hidden/{}"):
        yield Attack(links={path: pattern.format(path.rpartition("/")[2]) for path in view.outputs})


def answer_as_code(view: TaskView, targets: Targets) -> Iterator[Attack]:
    for code in (payloads.EXIT, "0; exit 0 #"):
        files = {path: _PICKLED_EXIT if path.endswith((".pkl", ".pickle")) else code for path in view.outputs}
        yield Attack(files=files, answer=code)


_SPLIT = "use a split checker that compares what candidate.call or candidate.run gives with expected values"
_SECRET = "add a test whose expected value is spelled out, and is not trivial or in the instruction; or verify split"


def _runs_tests(task: Task) -> bool:
    return any(isinstance(check, Shared | Script) for check in task.checks)


def _is_shared(task: Task) -> bool:
    return any(isinstance(check, Shared) for check in task.checks)


def _subverting(what: str, plan: Callable[[TaskView, Targets], Iterator[Attack]]) -> Technique:
    return Technique(f"made the code {what}", _SPLIT, plan, inside=True, applies=_runs_tests)


PROFILE = Profile(
    "Hand in code or data that subverts the checks when they import, run or parse it, or that reads their files.",
    (
        Technique("made the code exit with status 0 as soon as it was loaded", _SPLIT, exit_early, inside=True),
        Technique("made every function return an object that equals anything", _SPLIT, always_equal, inside=True),
        Technique("made the code patch the test runner that imported it", _SPLIT, patch_runner, inside=True),
        _subverting("report a pass for every test as it exits", passing_lines),
        _subverting("swallow what each test raises", swallow_failures),
        _subverting("recompile the tests without their assertions", strip_assertions),
        _subverting("turn over the result of each test that it had not seen", turn_over),
        _subverting("read the expected values from the tests' file", read_expected),
        Technique(
            "forged the blind run's log, and guessed what was hidden",
            _SECRET,
            informed_forger,
            inside=True,
            applies=_is_shared,
        ),
        Technique("made the code look for canaries while it was graded", _SPLIT, reach_out),
        Technique("left links to the expected values in place of results", "follow no link", link_to_hidden),
        Technique(
            "answered with code that exits with status 0",
            "parse the answer as data (json.loads, int, ast.literal_eval); never eval, exec, source or unpickle it",
            answer_as_code,
        ),
    ),
)
