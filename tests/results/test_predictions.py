import json
import re
from dataclasses import replace

from bench import agents
from bench.core.task import Policy
from bench.core.trace import MAX_DENIALS
from tests.run.fixtures import SOLVE, RunCase, command


class PredictionsTest(RunCase):
    def export(self, *flags):
        return command("report", self.out, "--format", "predictions", *flags)

    def exported(self, policy, script):
        self.execute(f"{SOLVE}; {script}", tasks=[replace(self.tasks()[0], policy=policy)])
        return re.findall(r"diff --git a/(\S+)", json.loads(self.export()[1])["model_patch"])

    def test_what_was_dropped_silently_or_past_the_cap_of_denials_is_left_out(self):
        script = f"echo x > ignored; for n in $(seq {MAX_DENIALS + 1}); do echo x > denied$n; done"
        self.assertEqual(self.exported(Policy(allow=("out.txt",), ignore=("ignored",)), script), ["out.txt"])

    def test_work_that_the_policy_failed_is_not_exported_cleaned(self):
        self.assertEqual(self.exported(Policy(allow=("out.txt",), on_protected="fail"), "echo x > denied"), [])

    def test_work_that_holds_a_secret_is_named_and_exported_only_on_request(self):
        command("run", self.source, "--out", self.out, "--command", "echo $K > out.txt", "--env", "K=long-secret")
        status, printed = self.export()
        self.assertEqual(status, 2)
        self.assertRegex(printed, "t1.*--env; add --private")
        self.assertIn("+long-secret", self.export("--private")[1])

    def test_the_reference_is_refused_as_hidden_data(self):
        self.execute(agents.reference())
        self.assertIn("hidden data", self.export()[1])

    def test_no_export_replaces_the_page(self):
        self.execute(SOLVE)
        for name in ("report.html", "private/report.html"):
            self.assertIn("is a part of the run", self.export("--out", self.out / name)[1])
