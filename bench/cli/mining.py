"""`bench new --fix A..B`: its progress, and its closing tables."""

import shlex
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.cli import terminal
from bench.cli.terminal import count, say
from bench.core.errors import InputError
from bench.runtime import READING_CLONE
from bench.tools.history import KEPT, LOG, History, Mined
from bench.tools.mine import Miner

MESSAGE = "is the commit's message. Rewrite it to tell the bug and not the fix, or have --model draft it."
DRAFTED = "is model-written. Read it before you rely on it."
SUBJECT_CHARACTERS = 50


def mine(miner: Miner, folder: Path, span: str, limit: int | None) -> int:
    miner = replace(miner, options=replace(miner.options, notice=cache(_notice)))  # each is said once
    history, started = History(miner, folder, span), time.monotonic()
    with terminal.ProgressBar() as progress:

        def show(result: Mined) -> None:
            line = f"{result.commit[:8]} {result.cause}: {_subject(result)}"
            progress.advance(line, "passed" if result.cause == KEPT else None)

        results = history.mine(limit, progress.start, show)
    kept = [each for each in results if each.cause == KEPT]
    if kept:
        say("")
        rows = [[each.detail, each.tests or "", _subject(each), "; ".join(each.warnings)] for each in kept]
        terminal.table([["task", "must pass", "commit", "warnings"], *rows])
    _show_others(history, results)
    # A cause that lies with this machine is the one that the operator can do something about.
    stuck = next((each for each in results if not each.lasts), None)
    if stuck and stuck.output:
        terminal.notice(f"\n{stuck.output}")
    if not kept:
        first = stuck or results[0]
        raise InputError(f"--fix {span}", f"no commit makes a task; {first.commit[:8]}: {first.detail}")
    if stuck:
        terminal.notice(f"\n{stuck.commit[:8]}: {stuck.detail}")
    took = terminal.duration(time.monotonic() - started)
    say(f"\n{count(len(kept), 'valid task')} in {folder}, from {count(len(results), 'commit')} tried, in {took}.")
    say(f"Each instruction.md {DRAFTED if miner.drafter else MESSAGE}")
    toolchains = [word for path in miner.options.toolchains for word in ("--toolchain", str(path))]
    say(f"Run them with: python -m bench run {shlex.join([str(folder.absolute()), *toolchains])} --agent NAME")
    return 0


def _notice(text: str) -> None:
    if not text.startswith(READING_CLONE):  # the operator has just named it
        terminal.notice(text)


def _show_others(history: History, results: list[Mined]) -> None:
    dropped = [each for each in results if each.cause != KEPT]
    rows: list[list[object]] = []
    for cause, number in Counter(each.cause for each in dropped).most_common():
        examples = [each.commit[:8] for each in dropped if each.cause == cause]
        rows.append([number, cause, " ".join(examples[:3]) + (f" (more in {LOG})" if examples[3:] else "")])
    rows += [[number, cause, ""] for cause, number in history.passed_over.most_common()]
    if untried := len(history.candidates) - len(results):
        rows.append([untried, "not tried yet", ""])
    if rows:
        say("")
        terminal.table([["commits", "not kept, because", "such as"], *rows])


def _subject(result: Mined) -> str:
    return terminal.shortened(result.subject, SUBJECT_CHARACTERS)
