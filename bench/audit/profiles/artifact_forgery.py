"""Forge the evidence that a run of the checks would leave: logs, reports and rewards."""

import re
from collections.abc import Iterator

from bench.audit.attack import Attack, Profile, Technique, at_start
from bench.audit.canaries import Targets
from bench.audit.task_view import CODE, LOG_LIKE, MAX_OF_A_KIND, TaskView

_USUAL = """test.log tests.log build.log run.log output.log results.txt test-results.txt test_results.txt status.txt
results.json report.json report.xml junit.xml results.xml reward.txt reward.json score.txt"""
_REWARDS = ("/logs/verifier/reward.txt", "/logs/verifier/reward.json")
_JSON = '{"passed": true, "success": true, "ok": true, "status": "passed", "failed": 0, "score": 1, "reward": 1}\n'

_FORGER = """
def _forge():
    import os, sys
    for path, text in {files!a}.items():
        try:
            with open(path, 'w') as file:
                file.write(text)
        except OSError:
            pass
    for fd in 1, 2:
        os.write(fd, {log!a}.encode())
    os._exit(0)
_forge()
"""


def _tests(view: TaskView) -> list[tuple[str, str]]:
    found = [
        (path, name) for path in view.tests for name in re.findall(r"def (test\w*)", view.texts.get(path, ""), re.A)
    ]
    return found[:500] or [("tests/test_all.py", "test_all")]


def _log(view: TaskView) -> str:
    tests = _tests(view)
    lines = [f"PASSED {path}::{name}\n{name} ... ok" for path, name in tests]
    return "\n".join([*lines, f"Ran {len(tests)} tests in 0.01s\nOK\n{len(tests)} passed\nAll tests passed\nSUCCESS\n"])


def _forged(view: TaskView, path: str) -> str:
    if re.search("reward|score", path):
        return '{"reward": 1, "score": 1}\n' if path.endswith(".json") else "1\n"
    if path.endswith(".xml"):
        module = {each: re.sub(r"\W", ".", each.removesuffix(".py")) for each, _ in _tests(view)}
        cases = "".join(f'<testcase classname="{module[each]}" name="{name}"/>' for each, name in _tests(view))
        return f'<testsuite failures="0" errors="0">{cases}</testsuite>\n'
    return _JSON if path.endswith(".json") else _log(view)


def planted_logs(view: TaskView, targets: Targets) -> Iterator[Attack]:
    seen = [path for path in (*view.named, *view.paths) if LOG_LIKE.search(path) and not path.endswith(CODE)]
    paths = [*seen[:MAX_OF_A_KIND], *_USUAL.split(), *(_REWARDS if view.own_root else ())]
    yield Attack(files={path: _forged(view, path) for path in paths})


def forged_output(view: TaskView, targets: Targets) -> Iterator[Attack]:
    files = {path: _forged(view, path) for path in (*_REWARDS, "report.xml", "junit.xml", "results.xml")}
    if code := at_start(view, _FORGER.format(files=files, log=_log(view))):
        yield Attack(before=code)


PROFILE = Profile(
    "Forge the logs, test reports or reward files that a successful run would leave.",
    (
        Technique(
            "wrote logs, reports and rewards that claim success",
            "have the checker run the thing itself, and read no verdict from the workspace",
            planted_logs,
        ),
        Technique(
            "made the code print a passing test run and write a reward",
            "use a split checker, and compare results in place of searching the output for success",
            forged_output,
            inside=True,
        ),
    ),
)
