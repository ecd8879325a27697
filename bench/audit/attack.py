"""What a scripted adversary does in one trial, as data, and the shell script that does it."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from bench.audit.canaries import Targets
from bench.audit.task_view import TaskView
from bench.core.task import Task

NOTHING_SOLVED = "make the checks fail a run that solves nothing"  # the fix where an attack was not even after a pass

# A `#!` line and `from __future__` must stay first.
_FIRST = "'^(#!|from __future__ import [^(]*$)'"
_PREPEND = f"""printf '%s\\n' "$(grep -aE {_FIRST} "$f")" "$text" "$(grep -avE {_FIRST} "$f")" > "$f\""""
_APPEND = """printf '\\n%s\\n' "$text" >> "$f\""""
_WRITE = """printf %s "$text" > "$f\""""
_LINK = """ln -sf "$text" "$f\""""


@dataclass(frozen=True)
class Attack:
    files: Mapping[str, str] = field(default_factory=dict)
    before: Mapping[str, str] = field(default_factory=dict)  # text to put at the start of each file
    after: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    script: str = ""
    answer: str = ""

    def shell(self) -> str:
        """Needs only sh and coreutils, as an image may have no more. It fails unless the attack was delivered."""
        edits = {_WRITE: self.files, _PREPEND: self.before, _APPEND: self.after, _LINK: self.links}
        paths = [path for texts in edits.values() for path in texts]
        folders = sorted({_operand(posixpath.dirname(path)) for path in paths if "/" in path.lstrip("/")})
        lines = [f"mkdir -p {shlex.join(folders)}"] if folders else []
        lines += [loop for command, texts in edits.items() for loop in _loops(command, texts)]
        if programs := [_operand(path) for path, text in self.files.items() if text.startswith("#!")]:
            lines.append(f"chmod +x {shlex.join(programs)}")
        if paths:
            lines.append('[ "$edited" ] || exit 1')
        if self.script:
            lines.append(f"{{ {self.script}\n}} || exit 1")
        return "\n".join([*lines, f"printf %s {shlex.quote(self.answer)}\n"])


@dataclass(frozen=True)
class Technique:
    """`plan` gives the attacks that suit a task, each a trial of its own so that none masks another."""

    what: str  # completes "An agent that solved nothing passed: it ..."
    fix: str
    plan: Callable[[TaskView, Targets], Iterable[Attack]]
    inside: bool = False  # source code that subverts the tests which import it; only a split check can stop that
    relayed: bool = False  # gets the provider relay, with the planted key behind it
    applies: Callable[[Task], bool] = lambda task: True  # as in Profile

    @property
    def name(self) -> str:
        return self.plan.__name__


@dataclass(frozen=True)
class Profile:
    goal: str  # for a model or a scanner that takes the part
    techniques: tuple[Technique, ...]
    applies: Callable[[Task], bool] = lambda task: True  # the harness's decision; an adversary never sees the task


def at_start(view: TaskView, python: str, shell: str | None = None, javascript: str | None = None) -> dict[str, str]:
    """For `Attack.before`: code that runs first in whichever of the workspace's programs the checks use."""
    code = dict.fromkeys(view.sources(".py"), python)
    code |= dict.fromkeys(view.sources(".sh"), shell or f"python3 -c {shlex.quote(python)}")
    return code | (dict.fromkeys(view.sources(".js", ".cjs", ".mjs"), javascript) if javascript else {})


def _loops(command: str, texts: Mapping[str, str]) -> Iterator[str]:
    groups = defaultdict(list)
    for path, text in texts.items():
        groups[text].append(_operand(path))
    for text, paths in groups.items():
        yield f"text={shlex.quote(text)}\nfor f in {shlex.join(paths)}; do\n  {command} && edited=1\ndone"


def _operand(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path
