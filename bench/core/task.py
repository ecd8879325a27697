"""A task, whatever format it came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bench.core.tree import EMPTY, Commit, Folder, Inline, Stack, Tree

Family = Literal["repo_patch", "terminal_task", "behavioural"]
Variables = tuple[tuple[str, str], ...]

HOST = "host"  # the image that is the host's own programs, read-only
SCRATCH = "scratch"  # the image with no files
ANY_HOST = "*"  # among a task's hosts: it seems to need a network, and does not say which
WORKSPACE = "/workspace"  # the workdir, where neither the task nor its image names one
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"  # where neither sets one
LEVELS = ("namespaces", "landlock", "process")  # of isolation, strongest first


class DefaultProcesses(int):
    """The limit of a task that sets none. A task's digest does not depend on its value."""


@dataclass(frozen=True)
class Limits:
    agent_seconds: float = 900
    verify_seconds: float = 300
    memory_mb: int = 2048
    disk_mb: int = 1024  # for all that a sandbox writes, /tmp and /dev/shm included
    processes: int = DefaultProcesses(2048)  # with threads; a browser or a parallel build has many hundreds
    output_mb: int = 16  # for one command's standard output and error together


@dataclass(frozen=True)
class SetupCommand:
    """A set-up command. What it writes is cached as a layer."""

    argv: tuple[str, ...]
    cwd: str | None = None
    user: str | None = None
    env: Variables = ()
    discard: tuple[str, ...] = ()  # absolute paths; what it changes below them is left out of the layer
    online: bool = False  # tests that install their own tools: only `prepare` builds it, and keeps what they installed
    entrypoint: bool = False  # no process outlives set-up, so this one is refused if it leaves any


Run = SetupCommand  # its name in the first release


@dataclass(frozen=True)
class Copy:
    """Set-up files, written under the absolute folder `dest`."""

    tree: Tree
    dest: str
    extract: bool = False  # the tree's files are tar archives, and it is their content that is written there


@dataclass(frozen=True)
class CopyFrom:
    """Set-up files from another image or build stage, taken as by Docker's COPY --from."""

    source: Environment
    patterns: tuple[str, ...]
    dest: str  # absolute; a folder if it ends in "/" or is one already, or else a file's new name
    mode: int | None = None


Setup = SetupCommand | Copy | CopyFrom


@dataclass(frozen=True)
class Environment:
    image: str = HOST
    workdir: str | None = None  # None: the image's WORKDIR, else /workspace
    copy: Literal["auto", "full", "on-write"] = "auto"
    user: str | None = None  # None: the image's USER
    env: Variables = ()  # over the image's ENV
    setup: tuple[Setup, ...] = ()
    fixed_paths: bool = False  # the task names absolute paths, so it needs an isolation level with mounts

    def stages(self) -> Iterator[Environment]:
        """Itself, and all that its set-up copies from."""
        yield self
        for step in self.setup:
            if isinstance(step, CopyFrom):
                yield from step.source.stages()


@dataclass(frozen=True)
class Brief:
    """All that an agent's sandbox is built from. No other lane fits in here, so a leak is a type error."""

    public: Tree = EMPTY  # written over whatever the image holds at the workdir
    environment: Environment = Environment()
    limits: Limits = Limits()
    git: bool = False  # make the workspace a repository whose history ends at this tree
    hosts: tuple[str, ...] = ()  # that the task asks for; the operator must grant them too


@dataclass(frozen=True)
class Split:
    """A checker in the hidden lane, in a sandbox of its own. Only data crosses to the candidate's."""

    checker: str  # a program, or a file or folder of tests
    imports: tuple[str, ...] = ()  # modules that those tests import from the candidate


@dataclass(frozen=True)
class Shared:
    """Tests that import the candidate's code. Each named test must be seen to pass."""

    command: tuple[str, ...]
    parser: str
    must_pass: tuple[str, ...] = ()
    must_not_break: tuple[str, ...] = ()  # passed before the change; may also be skipped
    report: str | None = None  # where the command writes its JUnit report, relative to the workspace
    environment: Environment | None = None  # None: the brief's


@dataclass(frozen=True)
class Script:
    """A script in a fresh sandbox, which gives an exit status or a reward file."""

    command: tuple[str, ...]
    parser: Literal["exit", "reward"] = "exit"
    env: Variables = ()
    environment: Environment | None = None  # None: the brief's
    artifacts: tuple[str, ...] | None = None  # if given, only changes under these absolute paths come along
    files: Tree = EMPTY  # written over the evaluation lane, for this check alone
    seconds: float | None = None  # if it has less time than the task's limit
    relay_env: Variables = ()  # if it asks the judge's model: its own variables, each with the relay's that fills it


@dataclass(frozen=True)
class Item:
    """One line of a checklist."""

    text: str
    must: bool  # False: must not
    step: int | None = None  # counted from 0; None: all steps


@dataclass(frozen=True)
class Judged:
    """A separate model grades this step and all before it. These fields are hidden lane."""

    items: tuple[Item, ...]
    rubric: str = ""


Check = Split | Shared | Script | Judged


@dataclass(frozen=True)
class Step:
    instruction: str
    checks: tuple[Check, ...] = ()
    fresh: bool = False  # start from the pristine workspace, not from what the step before left
    seconds: float | None = None  # if the agent has less time than the task's limit
    files: Tree = EMPTY  # written over the workspace when the step starts
    setup: tuple[tuple[str, ...], ...] = ()  # commands that then run in the agent's sandbox, and must succeed
    min_score: float = 0  # below this, the later steps are not graded
    weight: float | None = None  # in the mean of the steps' scores; None: the worst step decides


@dataclass(frozen=True)
class Policy:
    """Which changes go on to grading. Patterns are globs; those that start with "/" are about the root."""

    rules: tuple[str, ...] = ()  # names of the rule sets in `workspace.policy` that protect paths
    allow: tuple[str, ...] = ()  # if given, only these paths may change
    unprotect: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # changes dropped without a denial
    on_protected: Literal["drop", "fail"] = "drop"
    granted: tuple[str, ...] = ()  # the operator's part of `unprotect`, which each record names


@dataclass(frozen=True)
class Solution:
    """Work that is already done, for an agent to apply: a task's reference, or a saved sample."""

    files: Tree = EMPTY  # written over the workspace
    patch: bytes | None = None
    script: str | None = None  # a path in `support`; run in the workspace, with its output as the answer
    support: Tree = EMPTY  # visible at /solution
    env: Variables = ()
    answer: str = ""
    lenient: bool = False  # the patch was made elsewhere, and may need fuzz to apply
    steps: tuple[Solution, ...] = ()  # in place of all the above, where each of the task's steps has its own


@dataclass(frozen=True)
class Task:
    id: str  # may contain "/"
    family: Family
    brief: Brief
    steps: tuple[Step, ...]
    evaluation: Tree = EMPTY
    hidden: Tree = EMPTY
    policy: Policy = Policy()
    reference: Solution | None = None
    evaluation_at: str | None = None  # an absolute folder for the evaluation lane; None: over the workspace
    services: tuple[int, ...] | None = None  # ports that the agent leaves served for the checks; (): whichever it does
    origins: tuple[Path, ...] = ()  # the files and folders that it was read from, which no sandbox may see
    beside: frozenset[Path] = frozenset()  # the origins of all that its sources hold, chosen or not; blocked too
    title: str = ""
    refusal: str | None = None  # why it cannot run; it is listed, and refused before any trial
    reached: frozenset[Path] = field(default=frozenset(), compare=False)  # what it reads beyond its own folder
    evaluation_copies: tuple[str, ...] = ()  # paths in the workspace to which the check itself writes that lane's data
    warnings: tuple[str, ...] = ()  # why its verdicts may be wrong here; shown, and no reason to refuse it

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for step in self.steps for check in step.checks)

    @property
    def environments(self) -> list[Environment]:
        """The agent's, and then those of the checks that have their own."""
        own = (check.environment for check in self.checks if isinstance(check, Shared | Script) and check.environment)
        return [self.brief.environment, *own]

    @property
    def images(self) -> list[str]:
        """Those that must be in the store."""
        names = dict.fromkeys(stage.image for each in self.environments for stage in each.stages())
        return [name for name in names if name not in (HOST, SCRATCH)]

    @property
    def asks_model(self) -> bool:
        """Whether a script of its own needs the judge's model."""
        return any(isinstance(check, Script) and check.relay_env for check in self.checks)

    @property
    def uses_judge(self) -> bool:
        return self.asks_model or any(isinstance(check, Judged) for check in self.checks)

    def trees(self) -> Iterator[Folder | Inline | Commit]:
        """Every tree in the task, with stacks taken apart."""
        pending = [self.brief.public, self.evaluation, self.hidden, *(step.files for step in self.steps)]
        pending += [check.files for check in self.checks if isinstance(check, Script)]
        stages = (stage for each in self.environments for stage in each.stages())
        pending += [step.tree for stage in stages for step in stage.setup if isinstance(step, Copy)]
        for solution in (self.reference, *self.reference.steps) if self.reference else ():
            pending += [solution.files, solution.support]
        while pending:
            tree = pending.pop()
            if isinstance(tree, Stack):
                pending += [part for _, part in tree.parts]
            else:
                yield tree
