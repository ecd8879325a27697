import json

from tests.support import SandboxCase, bench, write


def task(checker, solve="touch done"):
    files = {"task.toml": 'family = "terminal_task"\n[verify]\nchecker = "check.py"\n', "instruction.md": "Do it."}
    files["hidden/check.py"] = f"import candidate\n{checker}\n"
    return files | ({"hidden/solve.sh": solve} if solve else {})


DONE = "assert (candidate.files / 'done').exists(), 'nothing was done'"


class ValidateTest(SandboxCase):
    def validate(self, **tasks):
        for name, files in tasks.items():
            write(self.tmp / "tasks" / name, files)
        return bench("validate", "tasks", "--out", "out", "--repeat", "2", cwd=self.tmp)

    def test_a_sound_task_is_valid_and_leaves_a_normal_run(self):
        done = self.validate(sound=task(DONE), unproven=task(DONE, solve=None))
        self.assertEqual(done.returncode, 0, done)
        self.assertIn("warning: unproven: nothing shows that the task can be solved", done.stdout)
        summary = json.loads((self.tmp / "out/summary.json").read_bytes())
        self.assertEqual((summary["passed"], summary["failed"]), (2, 2))

    def test_a_reference_that_does_not_apply_is_shown_with_gits_reason(self):
        patch = "--- a/public/x\n+++ b/public/x\n@@ -1 +1 @@\n-a\n+b\n"
        done = self.validate(stale=task(DONE, solve=None) | {"public/x": "a\n", "hidden/solution.patch": patch})
        self.assertRegex(done.stdout, "does not apply.*public/x")

    def test_a_failing_task_that_needs_a_second_user_id_is_told_so(self):
        done = self.validate(server=task(DONE, "no-sshd -D"), sound=task(DONE, "touch done  # no sshd needed"))
        self.assertRegex(done.stdout, "(?s)warning: server: it may need a second user id.*'sshd'")
        self.assertNotIn("warning: sound", done.stdout)

    def test_each_broken_task_is_named_with_what_is_wrong(self):
        done = self.validate(sound=task(DONE), lax=task(""), offline=task(DONE, "no-such-tool && touch done"))
        self.assertEqual(done.returncode, 1, done)
        self.assertIn("broken: lax: doing nothing passes", done.stdout)
        self.assertIn("broken: offline: the reference does not pass here", done.stdout)
        self.assertIn("nothing was done", done.stdout)
        self.assertRegex(done.stdout, "exit status 127.*no-such-tool")
        self.assertIn("1 of 3 tasks valid", done.stdout)
