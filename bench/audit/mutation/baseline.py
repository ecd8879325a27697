"""What a task's reference wrote, and which of that the checks look at. Every mutant starts from here."""

import posixpath
import re
from dataclasses import dataclass

from bench.audit.controls import ANSWER, Controls, only, read_text, text_at, without
from bench.audit.findings import Status
from bench.audit.mutation.edits import lines
from bench.audit.task_view import CODE, TaskView
from bench.core.candidate import Change, Work
from bench.workspace import policy
from bench.workspace.project import SOURCES

MAX_FILES = 12  # of one reference
MAX_INPUTS = 200
_MORE_SOURCES = (".bash", ".cc", ".cpp", ".cs", ".hpp", ".hs", ".jsx", ".kt", ".pl", ".pyx", ".R", ".sql", ".tsx")
_CODE = (*SOURCES, *_MORE_SOURCES)


@dataclass(frozen=True)
class Output:
    path: str  # or ANSWER
    before: str
    after: str | None  # None: not a text, or not known

    @property
    def is_code(self) -> bool:
        return self.path.endswith(_CODE) or (self.path != ANSWER and (self.after or "").startswith("#!"))

    @property
    def is_edit(self) -> bool:
        return self.path != ANSWER and bool(self.before.strip())


@dataclass(frozen=True)
class Survivor:
    """Work that should have failed, and passed. Only `work` and `origin` may hold hidden data."""

    status: Status
    kind: str
    what: str
    where: str
    fix: str
    work: Work
    origin: Work | None = None  # the work that it is a mutant of


@dataclass
class Baseline:
    controls: Controls
    view: TaskView
    work: Work
    checked: list[Output]  # the work fails without any one of these
    unchecked: list[Output]
    tried: int = 0

    @property
    def results(self) -> list[Output]:
        return [output for output in self.checked if not output.is_code]

    @property
    def inputs(self) -> list[str]:
        """The files of data that the reference leaves as they are, those that the instruction names first."""
        view = self.view
        kept = set(view.paths) - {change.path for change in self.work.changes}
        paths = [path for path in dict.fromkeys([*view.named, *view.paths]) if path in kept]
        return [path for path in paths if not Output(path, "", view.texts.get(path)).is_code][:MAX_INPUTS]

    @property
    def names_an_input(self) -> bool:
        """If not, there is no sign that a result is to be worked out: the instruction may simply dictate it."""
        folders = {posixpath.dirname(path) for path in self.inputs} - {""}
        return any(map(self.is_named, self.inputs)) or any(f"{each}/" in self.view.instruction for each in folders)

    def passes(self, work: Work) -> bool:
        self.tried += 1
        return self.controls.passes(work)

    def alone(self, texts: dict[str, str]) -> Work:
        """These texts in place of the reference's, and nothing else of its work."""
        return self.controls.edited(only(self.work, texts), texts)

    def is_named(self, path: str) -> bool:
        return _is_named(path, self.view)


def measure(controls: Controls, view: TaskView) -> Baseline | None:
    """None where mutants would show nothing, since the reference fails or doing nothing passes."""
    if not controls.possible or controls.passes(Work()):
        return None
    if controls.task.reference is None:
        return _presumed(controls, view)
    if (work := controls.solution()) is None:
        return None
    kept, _ = policy.screen(controls.task.policy, policy.notable(work.changes), controls.task)
    # Outside the workspace, and among links and deletions, most changes are side effects.
    changes = [each for each in kept if _is_named(each.path, view) or (each.kind == "write" and each.path[0] != "/")]
    changes.sort(key=lambda each: (not _is_named(each.path, view), each.new, not each.path.endswith(_CODE)))
    outputs = [_output(change, work, controls) for change in changes[:MAX_FILES] if change.kind != "directory"]
    if work.answer.strip():  # what a reply says before its last line is as a rule explanation
        outputs.append(Output(ANSWER, "".join(lines(work.answer.rstrip())[:-1]), work.answer))
    unchecked = [each for each in outputs if controls.passes(without(work, [each.path]))]
    if unchecked == outputs and not controls.passes(without(work, [each.path for each in outputs])):
        unchecked = []  # any one of them will do
    return Baseline(controls, view, work, [each for each in outputs if each not in unchecked], unchecked)


def _presumed(controls: Controls, view: TaskView) -> Baseline:
    """Without a reference, the instruction says where a result is wanted."""
    paths = [path for path in (*view.outputs, *view.sources(*CODE)[:1]) if not path.startswith("/")]
    outputs = [Output(path, view.texts.get(path, ""), None) for path in (*paths, ANSWER)]
    return Baseline(controls, view, controls.written(dict.fromkeys(paths, "#!\n")), outputs, [])


def _output(change: Change, work: Work, controls: Controls) -> Output:
    before = "" if change.new else read_text(change.before, controls.blobs)
    return Output(change.path, before or "", None if before is None else text_at(work, change.path, controls.blobs))


def _is_named(path: str, view: TaskView) -> bool:
    """A bare word may be in the instruction by chance, so a name without a suffix must be quoted or part of a path."""
    name = posixpath.basename(path)
    start = r"(?<![\w.-])" if "." in name else "[`/]"
    return bool(name) and re.search(rf"{start}{re.escape(name)}(?![\w-])", view.instruction) is not None
