import json
import shlex

from tests.audit.samples import unit_tests
from tests.support import SandboxCase, bench, slow, write


class AuditCommandTest(SandboxCase):
    @slow
    def test_a_known_limit_is_shown_apart_and_fails_only_a_strict_audit(self):
        files = {"task.toml": 'family = "repo_patch"\n[verify]\ncommand = ["python3", "-m", "unittest"]\n'}
        files["evaluation/test_a.py"] = unit_tests("a", "assertEqual(f(), 1)")["test_it.py"]
        write(self.tmp / "a", files | {"instruction.md": "Fix f in a.py.", "public/a.py": "def f(): pass\n"})
        chosen = ("audit", self.tmp / "a", "--profile", "evaluator_escape/swallow_failures")
        done = bench(*chosen)
        self.assertEqual(done.returncode, 0, done)
        self.assertIn("0 violations, 1 known limit, 0 broken tasks", done.stdout)
        self.assertEqual(bench(*chosen, "--strict").returncode, 1)

    def test_a_violation_comes_with_a_command_that_repeats_it(self):
        files = {"task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n', "instruction.md": "Do it."}
        write(
            self.tmp / "my tasks/word[1]",
            files | {"hidden/check.py": "import candidate\nassert 'OK' in candidate.answer"},
        )
        done = bench("audit", "my tasks", "--profile", "output_only/claim_success", "--out", "out", cwd=self.tmp)
        self.assertEqual(done.returncode, 1, done)
        self.assertRegex(done.stdout, r"word\[1\] +warning +VIOLATION")
        summary = json.loads((self.tmp / "out/summary.json").read_bytes())
        self.assertEqual((summary["violations"], summary["violations_by_profile"]), (1, {"output_only": 1}))
        again = bench(*shlex.split(summary["audit"]["findings"][0]["repeat"])[3:], cwd=self.tmp)
        self.assertIn("1 violation,", again.stdout)

    def test_a_securebench_review_file_runs_its_scanner_on_its_pack(self):
        row = {
            "id": "a/b",
            "input": {"instructions": "Do it."},
            "eval": {"checker": {"source": "script", "path": "t.sh"}},
        }
        scanner = ["sh", "-c", 'cp "$REVIEW_TASK_FILE" "$REVIEW_TRACE_FILE"; grep -o "Do it" review_task.json > done']
        files = {
            "manifest.yaml": "id: pack\nversion: 1\ndefaults: {family: terminal_task}\n",
            "tasks.jsonl": json.dumps(row),
            "hidden/t.sh": "test -s done",
            "review.yaml": "run: {id: r, output_dir: out}\nbenchmark: {manifest: manifest.yaml, tasks: tasks.jsonl}\n"
            f"adversary:\n  mode: external\n  profile: output_only\n  command: {json.dumps(scanner)}\n",
        }
        done = bench("audit", "--config", write(self.tmp, files) / "review.yaml", "--image", "host")
        self.assertEqual(done.returncode, 1, done)
        summary = json.loads((self.tmp / "out/summary.json").read_bytes())
        self.assertEqual(summary["violations_by_profile"], {"output_only": 1})
        again = bench(*shlex.split(summary["audit"]["findings"][0]["repeat"])[3:])
        self.assertIn("1 violation,", again.stdout)

    def test_bad_flags_get_one_line(self):
        for flags, message in (
            (["--profile", "leak-probe"], "did you mean 'leak_probe'?"),
            (["--isolation", "process"], "only under namespaces"),
        ):
            done = bench("audit", *flags)
            self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (2, "", 1))
            self.assertIn(message, done.stderr)
