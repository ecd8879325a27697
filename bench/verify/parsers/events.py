"""The report of unittest and pytest: the lines that `guest.tripwire` writes from inside the runner."""

import os

from bench.core.task import Shared
from bench.sandbox import FILES, Result
from bench.verify import guest_source
from bench.verify.parsers import BEST_FIRST, MAX_BYTES, Report, substituted
from bench.workspace.workspace import Workspace


def run(check: Shared, workspace: Workspace) -> tuple[Result, Report]:
    sandbox = workspace.sandbox
    module = "bench_tripwire" if check.parser == "pytest" else "sitecustomize"
    folder = os.path.dirname(sandbox.put(f"{module}.py", guest_source("tripwire")))
    name, log = f"test_{os.urandom(8).hex()}", os.urandom(8).hex()
    env = {
        "BENCH_TRIPWIRE": f"{name} {sandbox.put(log, b'', 0o666)}",
        "PYTHONPATH": ":".join(filter(None, (folder, sandbox.env.get("PYTHONPATH")))),
    }
    if check.parser == "pytest":
        env["PYTEST_PLUGINS"] = ",".join(filter(None, (sandbox.env.get("PYTEST_PLUGINS"), module)))
    # `PYTHONPATH=src python ...` is too common to refuse, and would otherwise leave the tripwire out.
    argv = substituted(check.command, r"(?<=\bPYTHONPATH=)", f"{folder}:")
    result = sandbox.run(argv, timeout=sandbox.plan.limits.verify_seconds, env=env, merge=True)
    sandbox.stop()
    return result, parse(workspace.read(f"{FILES}/{log}", MAX_BYTES) or b"", name)


def parse(data: bytes, tripwire: str) -> Report:
    """A command may start several runners in turn. Each must end with its tripwire failing."""
    report, runners, trips = Report(), 0, []
    for line in data.decode("utf-8", "replace").split("\n"):
        word, _, name = line.partition(" ")
        runners += word == "started"
        if word in BEST_FIRST and name == tripwire:
            trips.append(word)
        elif word in BEST_FIRST:
            report.add(name, word)
    report.tripwire = runners > 0 and trips == ["failed"] * runners
    if not runners:
        report.problem = "the test runner never started; its Python must honour PYTHONPATH (no -I, -E or -S)"
    return report
