"""Mine a range of commits: a validated task for each that makes one, in a folder that a later call can resume."""

import fcntl
import json
import os
import queue
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from bench import formats
from bench.core.errors import Fault, InputError
from bench.core.options import say_nothing
from bench.images.image import fingerprint
from bench.permissions import NO_PERMISSIONS
from bench.run.capacity import default_jobs
from bench.tools import bugfix
from bench.tools.bugfix import Unusable
from bench.tools.mine import Miner
from bench.tools.validate import validate
from bench.workspace import commits
from bench.workspace.commits import Logged

LOG = ".mined.jsonl"
MAX_STUCK = 10  # commits in a row that fail for a cause which is not their own
KEPT = "kept"

_UNFINISHED = ".unfinished"
_MERGE, _CUT_OFF = "a merge commit", "the end of a shallow clone"


@dataclass(frozen=True)
class Mined:
    commit: str
    subject: str
    cause: str  # KEPT, or why the commit makes no task
    detail: str = ""  # the task's folder if it was kept, or else more of the cause
    warnings: tuple[str, ...] = ()
    tests: int = 0  # that must pass
    lasts: bool = True  # False: the cause may lie with this machine, so the commit is tried again
    output: str = ""  # of its tests


class History:
    """Raises InputError for a range that has no commit to try."""

    def __init__(self, miner: Miner, folder: Path, span: str) -> None:
        self._miner, self._folder = miner, folder
        start, _, end = span.partition("..")
        if end.startswith("."):
            raise InputError(f"--fix {span}", "is not a range; write it like v1.0..HEAD")
        logged = commits.log(miner.repo, *(bugfix.resolve(miner.repo, name or "HEAD") for name in (start, end)))
        causes = {each.commit: _why_skipped(each, miner.repo) for each in logged}
        self.passed_over = Counter(filter(None, causes.values()))
        self.candidates = [each for each in logged if not causes[each.commit]]
        if not self.candidates:
            what = f"none of its {len(logged)} commits changes both source and tests" if logged else "holds no commit"
            others = self.passed_over.keys() & {_MERGE, _CUT_OFF}
            also = f" (it has {' and '.join(sorted(others))})" if others else ""
            raise InputError(f"--fix {span}", f"{what}{also}; give a wider range, as OLD..NEW")
        if os.path.lexists(folder) and not (folder / LOG).is_file() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(folder, "already exists, and was not made from a range; choose another name")
        self._require_tools(span)
        options = miner.options
        how = (miner.test_command, miner.parser, miner.image, miner.setup, miner.env, bool(miner.drafter))
        self._settings = fingerprint(how, str(options.toolchains), options.images.hosts, options.images.private_hosts)

    def _require_tools(self, span: str) -> None:
        """One commit in another language is no reason to stop. If none can be run, there is no reason to start."""
        problems = []
        for each in self.candidates[:MAX_STUCK]:
            try:
                self._miner.language(bugfix.read(self._miner.repo, each.commit), each.commit)
                return
            except Unusable as error:
                if not error.lasts:
                    problems.append(f"{each.commit[:8]}: {error.problem}")
        if problems:
            raise InputError(f"--fix {span}", problems[0])

    def mine(
        self, limit: int | None, on_start: Callable[[int, int], None], on_result: Callable[[Mined], None]
    ) -> list[Mined]:
        """Until the folder has `limit` tasks of the range. `on_start` gets how many commits there are, and are done."""
        with self._opened() as log:
            done, tried = self._earlier(log)
            pending = [each for each in reversed(self.candidates) if each.commit not in done]
            pending.sort(key=lambda each: each.commit not in tried)  # taken from the end: a second try comes last
            on_start(len(self.candidates), len(done))
            jobs, running, stuck = self._miner.options.jobs or default_jobs(4096), 0, 0
            results: queue.SimpleQueue[Mined | BaseException] = queue.SimpleQueue()
            while True:
                room = jobs if limit is None else min(jobs, limit - sum(each.cause == KEPT for each in done.values()))
                while pending and running < room and stuck < MAX_STUCK:
                    # Ctrl-C does not wait for a daemon, and its sandboxes end with this process.
                    threading.Thread(target=self._work, args=(pending.pop(), results), daemon=True).start()
                    running += 1
                if not running:
                    break
                result = results.get()
                if isinstance(result, BaseException):
                    raise result
                running -= 1
                stuck = 0 if result.lasts else stuck + 1
                done[result.commit] = result
                log.write(json.dumps({**asdict(result), "settings": self._settings}) + "\n")
                log.flush()
                on_result(result)
        if pending and stuck >= MAX_STUCK:
            self._miner.options.notice(f"Stopped, since {MAX_STUCK} commits in a row could not be tried.")
        return [done[each.commit] for each in self.candidates if each.commit in done]

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / LOG).open("a+", encoding="ascii", errors="replace") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(self._folder, "is being mined by another command; wait for that") from None
            shutil.rmtree(self._folder / _UNFINISHED, ignore_errors=True)
            try:
                yield log
            finally:
                shutil.rmtree(self._folder / _UNFINISHED, ignore_errors=True)

    def _earlier(self, log: IO[str]) -> tuple[dict[str, Mined], set[str]]:
        """What is settled, and all that was tried with these settings. No task is made twice, even a deleted one."""
        log.seek(0)
        text, found, tried = log.read(), {}, set()
        for line in text.splitlines():
            with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short
                fields = json.loads(line)
                is_same = fields.pop("settings") == self._settings
                mined = Mined(**fields)
                if is_same:
                    tried.add(mined.commit)
                if mined.cause == KEPT and not (self._folder / mined.detail).exists():
                    found[mined.commit] = replace(mined, cause="its task was deleted", detail="its task was deleted")
                elif mined.cause == KEPT or (mined.lasts and is_same):
                    found[mined.commit] = mined
        if text and not text.endswith("\n"):
            log.write("\n")
        for each in self.candidates:
            if each.commit not in found and (self._folder / self._name(each)).exists():
                found[each.commit] = Mined(each.commit, each.subject, KEPT, self._name(each))
        return {each.commit: found[each.commit] for each in self.candidates if each.commit in found}, tried

    def _name(self, logged: Logged) -> str:
        return f"{self._miner.repo.name.removesuffix('.git').lstrip('.') or 'fix'}-{logged.commit[:8]}"

    def _work(self, logged: Logged, results: "queue.SimpleQueue[Mined | BaseException]") -> None:
        dropped = partial(Mined, logged.commit, logged.subject)
        try:
            results.put(self._mine(logged))
        except Unusable as error:
            results.put(dropped(error.cause, error.problem, lasts=error.lasts, output=error.output))
        except (InputError, Fault) as error:  # such as a file that no task can hold; the other commits go on
            results.put(dropped("could not be tried", str(error), lasts=False))
        except BaseException as error:
            results.put(error)

    def _mine(self, logged: Logged) -> Mined:
        name = self._name(logged)
        folder, out = self._folder / _UNFINISHED / name, self._folder / _UNFINISHED / "runs" / name
        recipe = self._miner.make(folder, logged.commit)
        options = replace(self._miner.options, out=out, jobs=1, notice=say_nothing)
        result = validate(formats.load([str(folder.absolute())]), NO_PERMISSIONS, options, advise=False)
        for finding in result.findings:
            if finding.status != "warning":
                cause = "flaky" if finding.kind == "flaky" else f"not valid: {finding.what}"
                raise Unusable(logged.commit, cause, finding.evidence, lasts=finding.status != "error")
        self._miner.write_config(folder, recipe, self._folder / name)
        folder.rename(self._folder / name)
        warnings = tuple(dict.fromkeys(finding.what for finding in result.findings))
        return Mined(logged.commit, logged.subject, KEPT, name, warnings, len(recipe.check.must_pass))


def _why_skipped(logged: Logged, repo: Path) -> str | None:
    """Why a commit is not worth trying, if it is not. The commits that a merge brings are tried by themselves."""
    if logged.parents > 1:
        return _MERGE
    if not logged.parents:
        return _CUT_OFF if commits.is_shallow(repo) else "the first commit"
    if not any(map(bugfix.is_test, logged.paths)):
        return "changes no test"
    return None if any(map(bugfix.is_source, logged.paths)) else "changes no source"
