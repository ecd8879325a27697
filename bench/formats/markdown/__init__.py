"""A behavioural suite: a Markdown file, which becomes one task with a step for each prompt."""

import os
import re
from dataclasses import replace
from pathlib import Path

from bench.core import boundary
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.core.task import WORKSPACE, Brief, Check, Copy, Environment, Judged, SetupCommand, Split, Step, Task
from bench.core.text import read_text
from bench.core.tree import Folder, Inline
from bench.formats.markdown.behaviour import Behaviour
from bench.formats.markdown.outline import Block, MalformedSuite, blocks

MAX_CHARACTERS = 1_000_000

_SIGN = re.compile(r"^[ \t>*_-]*(fixture[*_]*:|(```|~~~)+[`~ ]*prompt\b)|^#+ +(rubric|must)\b", re.I | re.M)
_PATH = re.compile(r"\[[^\]]*\]\(<?([^)>]+)>?\)|`([^`]+)`|\"([^\"]+)\"|(\S+?)[.,;:]?(?:\s|$)")


def matches(path: Path) -> bool:
    if path.suffix.lower() not in (".md", ".markdown") or path.stem.lower() == "readme" or not path.is_file():
        return False
    return path.absolute().parent.name == "suites" or bool(_SIGN.search(read_text(path)))


def load(path: Path, options: SourceOptions) -> list[Task]:
    """A suite that cannot run is still listed, with the reason."""
    text, file = read_text(path), path.resolve()
    task = Task(path.stem, "behavioural", Brief(git=True), (), origins=(file,))
    if len(text) > MAX_CHARACTERS:
        return [replace(task, refusal=f"it has over {MAX_CHARACTERS:,} characters; split it into several suites")]
    try:
        suite = Behaviour(blocks(text))
        task = _with_steps(replace(task, title=suite.title), suite)
        commands = [_setup(block) for block in suite.setup()]
    except MalformedSuite as error:
        return [replace(task, refusal=f"{path.name}, {error}")]
    fixture = _fixture(suite.setting("fixture"), path)
    if isinstance(fixture, Path):
        files = Folder(fixture)
        environment = Environment(setup=(Copy(files, "."), *commands) if commands else ())
        task = replace(task, brief=Brief(files, environment, git=True), origins=(file, fixture))
    problems = [
        "" if task.steps else "it has no prompt; put each in a ```prompt fence",
        "" if isinstance(fixture, Path) else fixture,
        "" if _workspace(suite) in ("fresh", "shared") else "**Workspace:** must be `fresh` or `shared`",
    ]
    return [replace(task, refusal="; and ".join(filter(None, problems)) or None)]


def _with_steps(task: Task, suite: Behaviour) -> Task:
    if not suite.prompts:
        return task
    checks: list[list[Check]] = [[] for _ in suite.prompts]
    hidden = {}
    for step, block in suite.checks():
        name, source = _checker(block)
        hidden[name] = source
        checks[step].append(Split(name))
    judged = Judged(suite.items(), suite.rubric())
    if judged.items or judged.rubric or not hidden:
        checks[-1].append(judged)
    steps, fresh = [], _workspace(suite) == "fresh"
    for prompt, own in zip(suite.prompts, checks, strict=True):
        if not prompt.block.text.strip():
            raise MalformedSuite(prompt.block.line, "this prompt is empty; write what the agent is to do")
        steps.append(Step(prompt.block.text, tuple(own), fresh or "fresh" in prompt.block.info))
    return replace(task, steps=tuple(steps), hidden=Inline.of(hidden))


def _checker(block: Block) -> tuple[str, str]:
    """A file's name and its text. That is padded, so that a traceback gives the suite's own line numbers."""
    name, language = f"check_at_line_{block.line}", " ".join(block.info[1:])
    if not block.text.strip():
        raise MalformedSuite(block.line, "this check is empty, and would pass anything; write it or remove it")
    if block.text.startswith("#!"):
        return name, block.text + "\n"
    padded = "\n" * block.line + block.text + "\n"
    if language in ("sh", "bash"):
        return name, f"#!/bin/{language} -e{padded}"
    if language not in ("", "python"):
        raise MalformedSuite(block.line, f"a check cannot be in {language!r}; use python or sh, or start it with #!")
    try:
        source = f"import candidate{padded}"
        compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        problem = (
            f"not valid Python ({getattr(error, 'msg', 'too complex')}); for a shell script, open with ```check sh"
        )
        raise MalformedSuite(getattr(error, "lineno", None) or block.line, problem) from None
    return f"{name}.py", source


def _setup(block: Block) -> SetupCommand:
    """The workspace gets its repository afterwards, so none that set-up makes is kept."""
    language = " ".join(block.info[1:]) or "sh"
    if language not in ("sh", "bash"):
        raise MalformedSuite(block.line, f"set-up cannot be in {language!r}; use sh or bash")
    if not block.text.strip():
        raise MalformedSuite(block.line, "this set-up is empty; write its commands or remove it")
    return SetupCommand((language, "-ec", block.text), cwd=".", discard=(f"{WORKSPACE}/.git",))


def _workspace(suite: Behaviour) -> str:
    return "".join(re.findall(r"\w+", (suite.setting("workspace") or "shared").lower())[:1])


def _fixture(setting: str | None, suite: Path) -> Path | str:
    """The folder, or what is wrong."""
    if not (named := _PATH.match(setting or "")):
        return "it has no fixture; add a line such as **Fixture:** `fixtures/NAME`"
    name = next(filter(None, named.groups())).strip().replace("\\", "/")
    if os.path.isabs(name):
        return f"its fixture {name} is an absolute path; give it relative to the suite, or to a folder above"
    # After a link, ".." does not lead where it seems to, so such a path could claim to lie in any folder.
    written = () if ".." in suite.parts else suite.absolute().parents
    above = dict.fromkeys((*written, *suite.resolve().parents))
    found = next((Path(os.path.realpath(top / name)) for top in above if os.path.isdir(top / name)), None)
    if found is None:
        return f"its fixture {name} is not a folder beside the suite or above it; create it, or correct the path"
    if suite.resolve().is_relative_to(found):
        return f"its fixture {name} holds the suite, so the agent could read the rubric; move the suite out of it"
    # Besides its project, a suite may use the repository that it is in, and a folder above it called `fixtures`.
    repository = next((top for top in above if (top / ".git").exists()), None)
    project = boundary.current().project
    project += [top.resolve() / "fixtures" for top in above]
    if repository and not boundary.holds_home(repository.resolve()):
        project.append(repository.resolve())
    try:
        return boundary.admit(found)
    except InputError as error:
        return f"its fixture {error.where} {error.problem}"
