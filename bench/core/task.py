"""A task, whatever format it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from bench.core.tree import EMPTY, Commit, Folder, Inline, Stack, Tree

Family = Literal["repo_patch", "terminal_task", "behavioural"]
Variables = tuple[tuple[str, str], ...]

HOST = "host"  # the image that is the host's own programs, read-only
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
    online: bool = False  # useless without a network, so only `prepare` builds it


Run = SetupCommand  # its name in the first release


@dataclass(frozen=True)
class Copy:
    """Set-up files, laid under the absolute folder `dest`."""

    tree: Tree
    dest: str


@dataclass(frozen=True)
class Environment:
    image: str = HOST
    workdir: str | None = None  # None: the image's WORKDIR, else /workspace
    copy: Literal["auto", "full", "on-write"] = "auto"
    user: str | None = None  # None: the image's USER
    env: Variables = ()  # over the image's ENV
    setup: tuple[SetupCommand | Copy, ...] = ()
    fixed_paths: bool = False  # the task names absolute paths, so it needs an isolation level with mounts


@dataclass(frozen=True)
class Brief:
    """All that an agent's sandbox is built from. No other lane fits in here, so a leak is a type error."""

    public: Tree = EMPTY  # laid over whatever the image holds at the workdir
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


@dataclass(frozen=True)
class Policy:
    """Which changes go on to grading. Patterns are globs; those that start with "/" are about the root."""

    rules: tuple[str, ...] = ()  # names of the rule sets in `workspace.policy` that protect paths
    allow: tuple[str, ...] = ()  # if given, only these paths may change
    unprotect: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # changes dropped without a denial
    on_protected: Literal["drop", "fail"] = "drop"


@dataclass(frozen=True)
class Solution:
    """Work that is already done, for an agent to apply: a task's reference, or a saved sample."""

    files: Tree = EMPTY  # laid over the workspace
    patch: bytes | None = None
    script: str | None = None  # a path in `support`; run in the workspace, with its output as the answer
    support: Tree = EMPTY  # visible at /solution
    env: Variables = ()
    answer: str = ""
    lenient: bool = False  # the patch was made elsewhere, and may need fuzz to apply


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

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for step in self.steps for check in step.checks)

    @property
    def environments(self) -> list[Environment]:
        """The agent's, and then those of the checks that have their own."""
        own = (check.environment for check in self.checks if isinstance(check, Shared | Script) and check.environment)
        return [self.brief.environment, *own]

    def trees(self) -> Iterator[Folder | Inline | Commit]:
        """Every tree in the task, with stacks taken apart."""
        pending = [self.brief.public, self.evaluation, self.hidden]
        pending += [step.tree for each in self.environments for step in each.setup if isinstance(step, Copy)]
        if self.reference:
            pending += [self.reference.files, self.reference.support]
        while pending:
            tree = pending.pop()
            if isinstance(tree, Stack):
                pending += [part for _, part in tree.parts]
            else:
                yield tree
