"""One source of every format, and agents of every kind. Their digests are pinned, so these must never be edited."""

import json
import os
import subprocess

_NATIVE = {"instruction.md": "Do it.\n", "public/a.py": "a = 1\n", "evaluation/test_a.py": "", "hidden/check.py": ""}
_EVERY_KEY = """\
family = "repo_patch"
title = "All of it"
[environment]
image = "example.org/app:1"
workdir = "/app"
copy = "full"
user = "ann"
env = {A = "1"}
setup = ["make"]
[limits]
agent_seconds = 1.5
memory_mb = 64
[network]
allow = ["example.org"]
[policy]
allow = ["src"]
unprotect = ["setup.py"]
ignore = ["*.log"]
on_protected = "fail"
[verify]
command = ["pytest"]
must_pass = ["test_a.py::a"]
must_not_break = ["test_a.py::b"]
services = [8000]
"""
_PATCH = "diff --git a/{0} b/{0}\nnew file mode 100644\n--- /dev/null\n+++ b/{0}\n@@ -0,0 +1 @@\n+a\n"
_SWE = {"repo": "team/app", "base_commit": "a" * 40, "problem_statement": "Fix it.", "patch": _PATCH.format("a.py")}
_SWE |= {"test_patch": _PATCH.format("test_a.py"), "FAIL_TO_PASS": '["a"]', "PASS_TO_PASS": ["b"]}
_TERMINAL = {"family": "terminal_task", "input": {"instructions": "Do it.", "context": {"a": 1}}}
_PACK = [
    {"id": "script", **_TERMINAL, "assets": [{"path": "a"}], "eval": {"checker": {"source": "script", "path": "c.sh"}}},
    {"id": "pytest", **_TERMINAL, "eval": {"checker": {"source": "pytest", "path": "c.py"}}},
    {
        "id": "patch",
        "family": "repo_patch",
        "input": {"repo": "team/app", "base_commit": "abc", "instructions": "Fix it."},
        "eval": {"tests": {"source": "command", "command": ["make"]}, "gold_patch": _PATCH.format("a.py")},
    },
]


def _lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


SOURCES = {
    "split": _NATIVE
    | {"task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\nimports = ["a"]\n'}
    | {"hidden/solve.sh": "#!/bin/sh\r\ntrue\r\n"},
    "shared": _NATIVE | {"task.toml": _EVERY_KEY, "hidden/solution.patch": _PATCH.format("b.py")},
    "exit": _NATIVE | {"task.toml": 'family = "terminal_task"\n[verify]\ncommand = ["true"]\nparser = "exit"\n'},
    "commit": {
        "task.toml": 'family = "repo_patch"\n[source]\nrepo = "repo"\ncommit = "HEAD"\n[verify]\nchecker = "c.py"\n',
        "instruction.md": "Do it.\n",
        "hidden/c.py": "",
        "repo/a.py": "a = 1\n",
    },
    "harbor": {
        "task.toml": '[verifier]\ntimeout_sec = 9\nenv = {B = "2"}\n',
        "instruction.md": "Do it.\n",
        "environment/Dockerfile": "FROM base\nWORKDIR /app\nENV A=1\nCOPY a /app/b\nRUN make\n",
        "environment/a": "a",
        "tests/test.sh": "pip install pytest\n",
        "solution/solve.sh": "true\n",
    },
    "exercism": {
        ".meta/config.json": json.dumps({"files": {"solution": ["a.py"], "test": ["a_test.py"], "example": ["e"]}}),
        ".docs/instructions.md": "Do it.\n",
        **dict.fromkeys(("a.py", "a_test.py", "e"), "pass\n"),
    },
    "securebench": {
        "manifest.yaml": "id: p\nversion: 1\ndefaults:\n  environment:\n    image: base\n    workdir: /app\n",
        "tasks.jsonl": _lines(*_PACK),
        **dict.fromkeys(("assets/a", "hidden/c.sh", "hidden/c.py"), "true\n"),
    },
    "humaneval": {
        "rows.jsonl": _lines(
            {"task_id": "H/0", "prompt": "def f():\n", "canonical_solution": " pass", "test": "", "entry_point": "f"}
        )
    },
    "swebench": {
        "rows.jsonl": _lines(
            {"instance_id": "team__classic-1", **_SWE},
            {"instance_id": "team__five-1", **_SWE, "eval_script": "true", "log_parser": "parse_log_django"},
        )
    },
    "markdown": {
        "fixtures/app/a": "a",
        "suite.md": "# T\n\n**Fixture:** `fixtures/app`\n\n```prompt\nOne.\n```\n\n```prompt fresh\nTwo.\n```\n\n"
        "## Must do\n\n- this\n\n## Must not do\n\n- that\n\n```check\npass\n```\n\n## Rubric\n\nBe fair.\n",
    },
}
_MODEL = 'model = "m"\nbase_url = "http://127.0.0.1:9/v1"\n'
AGENT_FILES = {
    "samples.jsonl": _lines({"task_id": "H/0", "completion": " pass"}),
    "home/.profile": "",
    "agents.toml": f"""\
[agents.reference]
preset = "reference"
[agents.noop]
preset = "noop"
[agents.replay]
preset = "replay:samples.jsonl"
[agents.command]
command = "true"
args = ["a b"]
home = "home"
env = {{A = "1"}}
[agents.relayed]
command = "true"
{_MODEL}max_steps = 3
allow_field = ["x"]
[agents.model]
{_MODEL}price = "1,2"
max_cost = 1.5
parameter = ["seed=1"]
actions = "text"
""",
}


def write_sources(folder):
    """Returns the sources, as they are given to `bench`."""
    for name, files in {**SOURCES, "agents": AGENT_FILES}.items():
        for path, text in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_bytes(text.encode())
    script = "git init -q && git add . && git -c user.name=A -c user.email=a@example.com commit -qm A"
    subprocess.run(["sh", "-c", script], cwd=folder / "commit/repo", env={"PATH": os.environ["PATH"]}, check=True)
    return [str(folder / name) for name in SOURCES]
