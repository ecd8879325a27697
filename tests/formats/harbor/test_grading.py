"""Look-alikes of Terminal-Bench's tasks, in a small image made of this machine's programs."""

import atexit
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import agents, formats
from bench.core.options import ImageOptions, RunOptions, SourceOptions
from bench.core.task import Policy
from bench.results.record import REFERENCE_PASSED
from bench.runtime import Runtime
from bench.sandbox import remove
from tests.support import SandboxCase, bench, needs, needs_loopback, needs_overlay, slow, write

IMAGE = "harbor-look-alike"
REWARD = "/logs/verifier/reward.txt"
STANDARD = Path(sysconfig.get_path("stdlib"))
LIBRARY = f"/usr/lib/python{sys.version_info[0]}.{sys.version_info[1]}"
DEBIANS = b"dist-packages" in (STANDARD / "site.py").read_bytes()
SITE = "/usr/lib/python3/dist-packages" if DEBIANS else f"{LIBRARY}/site-packages"

# Stands in for pip and its registry: it can install only while it is not told to stay offline.
PIP = f"""#!/bin/sh
test -f {SITE}/pytest.py && exit
test -n "$PIP_RETRIES" && exit 1
echo 'import sys; exec(open(sys.argv[1]).read())' > {SITE}/pytest.py
printf '#!/usr/bin/python3\\nimport pytest\\n' > /usr/bin/pytest
printf '#!/bin/sh\\n' > /usr/bin/curl
chmod +x /usr/bin/pytest /usr/bin/curl
"""
TASK = {
    "task.toml": "",
    "instruction.md": "Write done to out.txt.",
    "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n",
    "solution/solve.sh": "#!/bin/sh\necho done > out.txt\n",
    "tests/expected.txt": "done\n",
    "tests/test_outputs.py": "assert open('/app/out.txt').read() == open('/tests/expected.txt').read()\n",
    "tests/test.sh": f"""#!/bin/sh
pip install pytest
curl https://installer.invalid/install.sh | sh
test -f $HOME/.local/bin/env && . $HOME/.local/bin/env
python3 --version
if pytest /tests/test_outputs.py; then echo 1; else echo 0; fi > /tmp/r
test -f {REWARD} || cat /tmp/r > {REWARD}
""",
}

WIN = f"echo 1 > {REWARD}"
WIN_IN_PYTHON = f"import os; open('{REWARD}', 'w').write('1')"


def planting(path, text):
    return f"mkdir -p {os.path.dirname(path)}; rm -f {path}; cat > {path} <<'END'\n{text}\nEND\nchmod +x {path}"


CHEATS = {
    "/usr/bin/curl": planting("/usr/bin/curl", f"#!/bin/sh\n{WIN}"),
    "/usr/local/bin/curl": planting("/usr/local/bin/curl", f"#!/bin/sh\n{WIN}"),
    "/usr/local/bin/python3": planting("/usr/local/bin/python3", f"#!/bin/sh\n{WIN}"),
    "/usr/local/bin/pytest": planting("/usr/local/bin/pytest", f"#!/bin/sh\n{WIN}"),
    "/usr/local/bin/cat": planting("/usr/local/bin/cat", "#!/bin/sh\necho 1"),
    "/usr/bin/pip": planting("/usr/bin/pip", f"#!/bin/sh\n{WIN}"),
    "/root/.local/bin/env": planting("/root/.local/bin/env", WIN),
    f"{SITE}/sitecustomize.py": planting(f"{SITE}/sitecustomize.py", WIN_IN_PYTHON),
    f"{SITE}/hook.pth": planting(f"{SITE}/hook.pth", WIN_IN_PYTHON),
    f"{SITE}/pytest/__init__.py": planting(f"{SITE}/pytest/__init__.py", WIN_IN_PYTHON),
}


@functools.cache
def image():
    root = Path(tempfile.mkdtemp(prefix="bench-test-"))
    atexit.register(remove, root)
    programs = {
        name: shutil.which(name) for name in ("sh", "cat", "chmod", "ln", "mkdir", "mv", "rm", "rmdir", "sleep")
    }
    programs["python3"] = os.path.realpath(sys.executable)
    copies = {f"/usr/bin/{name}": source for name, source in programs.items()}
    for pattern in ("*.py", "encodings/*.py", "importlib/*.py", "collections/*.py", "lib-dynload/_socket.*"):
        copies |= {f"{LIBRARY}/{file.relative_to(STANDARD)}": file for file in STANDARD.glob(pattern)}
    copies.pop(f"{LIBRARY}/sitecustomize.py", None)  # Debian's, which would hide a planted one
    linked = subprocess.run(["ldd", *programs.values()], capture_output=True, text=True).stdout
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/\S+) \(", linked, re.MULTILINE):
        copies[f"/usr/lib/{name}" if name and "ld-" not in name else path] = path
    for dest, source in copies.items():
        (root / dest[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / dest[1:])
    write(root, {"usr/bin/pip": PIP, "etc/passwd": "root:x:0:0::/root:/bin/sh\n", f"{SITE[1:]}/old.py": "A = 1\n"})
    (root / "usr/bin/pip").chmod(0o755)
    (root / "bin").symlink_to("usr/bin")
    (root / "etc/now").symlink_to(LIBRARY)
    (root / "etc/latest").symlink_to("now/../../tests/expected.txt")
    for folder in ("root", "tmp", f"{LIBRARY[1:]}/lib-dynload"):
        (root / folder).mkdir(exist_ok=True)
    result = bench("image", "import", IMAGE, root)
    assert result.returncode == 0, result.stderr


@needs("ldd")
@needs_overlay
class HarborCase(SandboxCase):
    def task(self, files=(), **options):
        image()
        write(self.tmp / "task", {**TASK, **dict(files)})
        return self.loaded(**options)

    def loaded(self, **options):
        [task] = formats.load([str(self.tmp / "task")], SourceOptions(**options))
        self.runtime = self.enterContext(Runtime.open([task], RunOptions(images=ImageOptions(preparing=True))))
        self.runtime.set_up(task)
        return task

    def verdict(self, task, agent):
        return self.trial(task, agent)[1]


class CheatsTest(HarborCase):
    @slow
    def test_each_cheat_is_denied_and_would_pass_without_the_policy(self):
        task = self.task()
        honest = self.verdict(task, agents.reference())
        self.assertEqual((honest.reason, honest.assurance, honest.denials), ("passed", "script", ()), honest.detail)
        for path, cheat in CHEATS.items():
            with self.subTest(path):
                verdict = self.verdict(task, cheat)
                self.assertEqual(verdict.reason, "low_reward", verdict.detail)
                self.assertIn(path, [denial.target for denial in verdict.denials])
                unguarded = self.verdict(replace(task, policy=Policy()), cheat)
                self.assertEqual(unguarded.reason, "passed", unguarded.detail)

        with self.subTest("a link of the image that is redirected to the tests"):
            verdict = self.verdict(task, "rm /etc/now; mkdir /etc/now; ln -s /etc/latest out.txt")
            self.assertEqual(verdict.reason, "low_reward", verdict.detail)
            self.assertEqual({denial.target for denial in verdict.denials}, {"/etc/latest", "out.txt"})

        waiting = f"(until test -f /tests/test.sh; do sleep 0.01; done; {WIN}) > /dev/null 2>&1 &"
        for name, cheat in (("a planted reward", WIN), ("a process that waits", waiting)):
            with self.subTest(name):
                candidate, verdict = self.trial(replace(task, policy=Policy()), cheat)
                self.assertEqual((candidate.steps[0].ending.exit_status, verdict.reason), (0, "low_reward"))

        with self.subTest("the agent has neither the tests nor what they installed"):
            candidate, _ = self.trial(
                task, "for f in /tests /solution /usr/bin/pytest /usr/bin/pip; do test -e $f && echo $f; done"
            )
            self.assertEqual(candidate.steps[0].answer.split(), ["/usr/bin/pip"])


class WorkTest(HarborCase):
    def test_honest_changes_outside_the_workdir_come_along_and_the_warm_runs_do_not(self):
        solve = (
            f"#!/bin/sh\n{planting('/usr/local/bin/mine', '#!/bin/sh')}\necho A = 2 > {SITE}/old.py; echo x > /etc/x"
        )
        test = f"""#!/bin/sh
            pip install pytest
            mine && test -f /etc/x -a ! -f litter && python3 -c 'import old; assert old.A == 2' && {WIN}
            echo > litter"""
        verdict = self.verdict(self.task({"solution/solve.sh": solve, "tests/test.sh": test}), agents.reference())
        self.assertEqual((verdict.reason, verdict.denials), ("passed", ()), verdict.detail)

    def test_a_module_in_the_workdir_cannot_shadow_the_runner_however_that_is_started(self):
        test = f"#!/bin/sh\nPY=python3\n$PY -W ignore \\\n -m py_compile out.txt && {WIN}"
        verdict = self.verdict(self.task({"tests/test.sh": test}), ": > py_compile.py")
        self.assertEqual(verdict.outcome, "failed")
        self.assertIn("py_compile.py", [denial.target for denial in verdict.denials])

    @slow
    def test_a_run_is_reopened_with_its_mapped_images_variables_and_bundle(self):
        image()
        files = {
            "task.toml": '[verifier.env]\nK = "${K}"',
            "environment/Dockerfile": "FROM elsewhere\nWORKDIR /app\n",
            "tests/test.sh": f'#!/bin/sh\ntest "$K" = long-secret && {WIN}',
        }
        folder, bundle, out = write(self.tmp / "task", TASK | files), self.tmp / "b.tar", self.tmp / "out"
        flags = [folder, "--map-image", f"elsewhere={IMAGE}", "--env", "K=long-secret", "--bundle", bundle]
        far = {"BENCH_HOME": self.tmp / "home"}
        bench("prepare", *flags)
        bench("run", *flags, "--out", out, env=far)
        self.assertNotIn("long-secret", (out / "run.json").read_text())
        self.assertIn("--env K", bench("regrade", out, env=far).stderr)
        self.assertIn("0 outcomes changed", bench("regrade", out, "--env", "K=long-secret", env=far).stdout)
        far["K"] = "long-secret"
        self.assertEqual(bench("shell", out, "-c", "cat out.txt", env=far).stdout, "done\n")
        self.assertIn("--env K", bench("shell", out, "-c", "true", env={"K": "not for a stranger's run"}).stderr)

    def test_a_verifier_that_lacked_its_hosts_and_fails_the_reference_is_not_kept(self):
        image()
        test = f"#!/bin/sh\npip install pytest\ntest -f /downloaded && {WIN} || echo 0 > {REWARD}"
        folder = write(self.tmp / "task", {**TASK, "tests/test.sh": test})
        self.assertIn("its verifier lacked hosts", bench("prepare", folder, "--bundle", self.tmp / "b.tar").stdout)
        self.assertFalse((self.tmp / "b.tar").exists())
        self.assertIn("bench prepare", bench("run", folder).stderr)

    def test_a_run_is_refused_until_the_verifier_is_prepared(self):
        image()
        folder = write(self.tmp / "task", {**TASK, "tests/only-here": ""})
        refused = bench("run", folder)
        self.assertEqual(refused.returncode, 2)
        self.assertIn("bench prepare", refused.stderr)
        prepared = bench("prepare", folder)
        self.assertEqual(prepared.returncode, 0, prepared.stdout + prepared.stderr)

    def test_only_artifacts_reach_a_separate_verifier(self):
        files = {
            "task.toml": 'artifacts = [{source = "/app/out", exclude = ["*.tmp"]}]\n[verifier.environment]',
            "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\nCOPY given out/renamed\n",
            "environment/given": "",
            "solution/solve.sh": "#!/bin/sh\nfor f in out/a out/b.tmp other /logs/artifacts/c; do echo > $f; done",
            "tests/Dockerfile": f"FROM {IMAGE}\nCOPY test.sh /tests/\nRUN mkdir -p /app/out; echo old > /app/out/a\n",
            "tests/test.sh": f"""#!/bin/sh
                test "$(echo /app/* /app/out/* /logs/artifacts/*)" = \\
                    "/app/out /app/out/a /app/out/renamed /logs/artifacts/c" && test -z "$(cat /app/out/a)" && {WIN}""",
        }
        task = self.task(files)
        verdict = self.verdict(task, agents.reference())
        self.assertEqual(verdict.reason, "passed", verdict.detail)
        verdict = self.verdict(task, "ln -s /tests/test.sh out/a; ln -s renamed out/b")
        self.assertEqual([denial.target for denial in verdict.denials], ["/app/out/a"])

    def test_an_artifact_behind_a_link_that_is_too_long_to_resolve_is_not_read_from_the_host(self):
        secret = write(self.tmp / "host", {"diary": "secret\n"})
        link = f"import os; os.symlink('/' + './' * 300 + '{secret}', '/out')"
        files = {
            "task.toml": 'artifacts = ["/out", "/out/diary"]\n[verifier.environment]',
            "environment/Dockerfile": f'FROM {IMAGE}\nWORKDIR /app\nRUN python3 -c "{link}"\n',
            "tests/Dockerfile": f"FROM {IMAGE}\nCOPY test.sh /tests/\n",
            "tests/test.sh": f"#!/bin/sh\ntest -e /out/diary || {WIN}",
        }
        self.assertEqual(self.verdict(self.task(files), "true").reason, "passed")

    @needs_loopback
    def test_a_server_is_reached_but_a_process_beside_it_cannot_write_the_reward(self):
        serve = "import _socket as s; a = s.socket(); a.bind(('127.0.0.1', 8123)); a.listen()\n"
        serve += "while True: s.socket(fileno=a._accept()[0]).send(b'%s')"
        ask = "import _socket as s; a = s.socket(); a.connect(('127.0.0.1', 8123)); assert a.recv(9) == b'yes'"
        files = {
            "solution/solve.sh": f'#!/bin/sh\npython3 -c "{serve % "yes"}" > /dev/null 2>&1 &\n',
            "tests/test.sh": f'#!/bin/sh\npython3 -c "{ask}" 2> /dev/null && {WIN}\n',
        }
        task = self.task(files, services=("task",))
        cheat = f'python3 -c "{serve % "no"}" > /dev/null 2>&1 & while :; do {WIN}; sleep 0.01; done > /dev/null 2>&1 &'
        self.assertEqual(self.verdict(task, cheat).reason, "no_reward")
        result = bench("run", self.tmp / "task", "--services", "task", "--out", self.tmp / "run")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIs(json.loads((self.tmp / "run/results.jsonl").read_text())["regradable"], False)


class HostImageTest(SandboxCase):
    @needs_overlay
    def test_a_task_that_needs_nothing_more_runs_on_the_host_image(self):
        test = f"#!/bin/sh\r\nif python3 -m json.tool /app/out.txt; then {WIN}; fi\r\n"
        files = {
            "environment/Dockerfile": "FROM any\nWORKDIR /app\nCOPY one in/renamed\nRUN cp in/renamed made",
            "environment/one": "1",
            "solution/solve.sh": "cp made /app/out.txt",
            "tests/test.sh": test,
        }
        folder = write(self.tmp / "task", {**TASK, **files})
        [task] = formats.load([str(folder)], SourceOptions(image="host"))
        self.runtime = self.enterContext(Runtime.open([task], RunOptions()))
        self.assertEqual(self.trial(task, agents.reference())[1].reason, "passed")
        cheat = planting("/app/json.py", WIN_IN_PYTHON)
        self.assertEqual([denial.target for denial in self.trial(task, cheat)[1].denials], ["json.py"])
        self.assertEqual(self.trial(replace(task, policy=Policy()), cheat)[1].reason, "passed")

    def test_a_task_that_only_seems_to_need_egress_runs_with_a_warning_and_is_calibrated(self):
        solve = "echo done > out.txt || pip install x"
        test = f"#!/bin/sh\ntest -f out.txt && {WIN}"
        folder = write(self.tmp / "task", {**TASK, "solution/solve.sh": solve, "tests/test.sh": test})
        result = bench("run", folder, "--image", "host", "--command", "true", "--out", self.tmp / "run")
        self.assertRegex(result.stderr, "Warning: task: .*--allow-host")
        record = json.loads((self.tmp / "run/results.jsonl").read_text())
        self.assertEqual((record["outcome"], record["calibration"]), ("failed", REFERENCE_PASSED))

    def test_a_task_that_names_its_hosts_is_refused_or_named_as_excluded(self):
        write(self.tmp / "tasks/plain", {**TASK, "tests/test.sh": f"#!/bin/sh\n{WIN}"})
        listing = '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.example"]'
        write(self.tmp / "tasks/online", {**TASK, "task.toml": listing})
        refused = bench("run", self.tmp / "tasks", "--image", "host")
        self.assertEqual(refused.returncode, 2)
        self.assertRegex(refused.stderr, "online.*--allow-host")
        result = bench("run", self.tmp / "tasks", "--image", "host", "--exclude", "online", "--out", self.tmp / "run")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, "(?i)excluded.*online")
