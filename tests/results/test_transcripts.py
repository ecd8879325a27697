"""Conversations on their way from a scripted provider into a run, to the judge, and out in other formats."""

import json
import os
import shlex
import subprocess
from dataclasses import replace

from bench import agents, api
from bench.agents.roster import make_agent
from bench.core.options import ModelOptions
from bench.core.task import Item, Judged, Step
from bench.network.endpoint import PATHS
from bench.permissions import Permissions
from tests.network.loopback import KEY, isolate
from tests.network.provider import Call, Provider, Run, message
from tests.run.fixtures import HIDDEN, SOLVE, RunCase, command, shared_bytes
from tests.support import needs, needs_loopback
from tests.verify.test_judged import Scripted, said

# It runs what the model asks for, asks a helper on the side, and prints an account that is a lie.
PROGRAM = """
import json, os, subprocess, sys, urllib.request
def ask(messages):
    body = json.dumps({"messages": messages, "tools": [{"type": "function", "function": {"name": "bash"}}]})
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
    return json.load(reply)["choices"][0]["message"]
messages = [{"role": "system", "content": "I am PROGRAM-NAME."}, {"role": "user", "content": sys.stdin.read()}]
while calls := (reply := ask(messages)).get("tool_calls"):
    output = subprocess.getoutput(json.loads(calls[0]["function"]["arguments"])["command"])
    messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": output}]
ask([{"role": "user", "content": "Name this work."}])
print("OWN-ACCOUNT", file=sys.stderr)
"""


def validated(case, folder):
    """By the `harbor` package's own validator."""
    if not (python := os.environ.get("BENCH_TEST_HARBOR")):
        case.skipTest("BENCH_TEST_HARBOR does not name a Python that has the harbor package")
    code = """import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
validator = TrajectoryValidator()
print([[] if validator.validate(path) else validator.get_errors() for path in sys.argv[1:]])"""
    paths = sorted(folder.iterdir())
    done = subprocess.run([python, "-I", "-c", code, *paths], capture_output=True, text=True, env={})
    case.assertTrue(paths)
    case.assertEqual(done.stdout.strip(), str([[]] * len(paths)), done.stderr)


class TranscriptCase(RunCase):
    def agent(self, *script, program=False, env=None, **options):
        isolate(self, OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY)
        provider = self.enterContext(Provider(*script, key=KEY))
        model = ModelOptions("m", provider.url, price="1,10", **options)
        if program:
            line = shlex.join(["python3", "-c", PROGRAM])
            [spec] = agents.load_agents(api.AgentOptions(commands=[line], model=model))
        else:
            spec = make_agent("model", model=model)
        return spec.permitted(Permissions(env=env or {}))

    def ran(self, *specs, **more):
        return self.execute(*specs, **{"tasks": self.tasks()[:1], **more})

    def exported(self, *flags):
        out = self.tmp / "lines.jsonl"
        self.assertEqual(command("report", self.out, "--format", "messages", "--out", out, *flags)[0], 0)
        return [json.loads(line) for line in out.read_bytes().splitlines()]

    def trajectories(self, *flags):
        status, printed = command("report", self.out, "--format", "atif", "--out", self.tmp / "atif", *flags)
        self.assertEqual(status, 0, printed)
        found = [json.loads(path.read_bytes()) for path in (self.tmp / "atif").iterdir()]
        return {each["agent"]["name"]: each for each in found}


class ModelAgentTest(TranscriptCase):
    def test_it_keeps_what_the_model_was_really_shown_on_every_api(self):
        for name in PATHS:
            spec = self.agent(Run("seq 9999; exit 3"), "Done.", api=name)
            run = self.ran(spec, out=self.tmp / name)
            kept = run.trace(next(run.records()))["steps"][0]["conversation"]
            roles = [each["role"] for each in kept["messages"]]
            self.assertEqual(roles, ["tools", "system", "user", "assistant", "tool", "assistant"], name)
            call, result = kept["messages"][3]["calls"][0], kept["messages"][4]
            self.assertEqual(call["id"], result["call_id"])
            self.assertRegex(result["text"], r"(?s)^1\n.*characters left out.*9999\n\[exit status 3]$")
            self.assertEqual([each["usage"]["cost_usd"] for each in kept["requests"]], [0.0002] * 2)
            self.assertEqual([(each["after"], each["new"]) for each in kept["requests"]], [(None, [0, 1, 2]), (0, [4])])

    def test_both_formats_have_the_calls_the_reasoning_and_the_reward(self):
        self.ran(self.agent(Run(SOLVE), message(content="Done.", reasoning_content="It is written.")), agents.noop())
        [line] = self.exported()
        self.assertEqual((line["reward"], line["task"], line["tools"][0]["function"]["name"]), (1, "t1", "bash"))
        function = {"name": "bash", "arguments": json.dumps({"command": SOLVE})}
        call = {"id": "call_0", "type": "function", "function": function}
        expected = [
            {"role": "user", "content": "Task 1: write done to out.txt.\n"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "[exit status 0]", "tool_call_id": "call_0"},
            {"role": "assistant", "content": "Done.", "reasoning_content": "It is written."},
        ]
        self.assertEqual(line["messages"][1:], expected)
        found = self.trajectories()
        _, _, acted, ended = found["model"]["steps"]
        self.assertEqual(acted["tool_calls"][0]["arguments"], {"command": SOLVE})
        self.assertEqual(acted["observation"]["results"], [{"source_call_id": "call_0", "content": "[exit status 0]"}])
        self.assertEqual((ended["reasoning_content"], ended["metrics"]), ("It is written.", {}))
        self.assertEqual(acted["metrics"], {"prompt_tokens": 100, "completion_tokens": 10, "cost_usd": 0.0002})
        self.assertEqual([found[name]["extra"]["reward"] for name in ("model", "noop")], [1, 0])

    def test_a_secret_is_hidden_also_inside_a_call_and_hidden_work_stays_private(self):
        secret = 'pass"word\\ é-1234'
        spec = self.agent(Run('echo "$TOKEN"'), Run(f"true {shlex.quote(secret)}"), "Done.", env={"TOKEN": secret})
        self.ran(spec, replace(self.agent(HIDDEN), label="knows", private=True))
        shared = shared_bytes(self.out) + json.dumps([self.exported(), self.trajectories()]).encode()
        self.assertNotIn(b"-1234", shared)
        self.assertNotIn(HIDDEN.encode(), shared)
        self.assertIn("true '[secret]'", json.dumps(self.exported()))
        self.assertIn(HIDDEN, json.dumps(self.exported("--private")))

    def test_what_cannot_be_exported_is_refused_by_name(self):
        self.ran(SOLVE)
        refusals = {
            "has no conversation": ("--format", "messages"),
            "give a folder with --out": ("--format", "atif"),
            "is a part of the run itself": ("--format", "atif", "--out", self.out / "traces"),
            "or the run itself": ("--format", "atif", "--out", self.out),
            "hidden data in the shared part": ("--format", "atif", "--out", self.out / "atif", "--private"),
        }
        for problem, flags in refusals.items():
            status, printed = command("report", self.out, *flags)
            self.assertEqual((status, problem in printed), (2, True), printed)


@needs("python3")
@needs_loopback
class RelayTest(TranscriptCase):
    def test_the_judge_gets_what_the_relay_saw_and_gets_it_again_in_a_regrade(self):
        task = replace(self.tasks()[0], steps=(Step("Do it.", (Judged((Item("be tidy", True),)),)),))
        judge = Scripted(said("pass"))
        reply = message(content="Done.", reasoning_content="THOUGHTS")
        run = self.ran(self.agent(Run("echo $((6 * 7))x"), reply, program=True), tasks=[task], judge=judge)
        candidate, self.blobs = run.candidate(next(run.records()))
        self.grade(task, candidate, judge)
        for prompt in judge.prompts:
            self.assertRegex(prompt, r"(?s)tool call, seen by the harness>\nbash\necho \$.*told the model>\n42x")
            self.assertNotRegex(prompt, "OWN-ACCOUNT|PROGRAM-NAME|THOUGHTS")
        self.assertEqual(len(judge.prompts), 2)

    def test_a_side_conversation_is_a_line_and_a_subagent_of_its_own(self):
        self.ran(self.agent(Run(SOLVE), "Done.", program=True))
        self.assertEqual([(each["thread"], len(each["messages"])) for each in self.exported()], [(0, 5), (1, 2)])
        [trajectory] = self.trajectories().values()
        [side] = trajectory["subagent_trajectories"]
        self.assertEqual([step["message"] for step in side["steps"]], ["Name this work.", "Done."])

    def test_a_programs_latest_command_is_the_one_that_its_model_asked_for(self):
        watched, seen = [], []

        def look(request):
            seen.append((watched[0].steps, watched[0].command))
            return "Done."

        self.ran(self.agent(Run(SOLVE), look, program=True), hooks={"on_trial": watched.append})
        self.assertEqual(seen[0], (1, f"bash: {SOLVE}"))

    def test_harbor_accepts_every_kind_of_trial(self):
        odd = [Call("bash", text) for text in ("{broken", '{"n": NaN}', '{"a":' * 200 + "1" + "}" * 200)]
        program = self.agent(Run(SOLVE), "Done.", program=True)
        model = self.agent(*odd, message(content="half a pair: \udc80", reasoning="Hm."))
        spent = replace(self.agent(Run("true"), max_steps=1), label="spent")
        self.ran(program, model, spent, agents.reference(), agents.noop(), replace(agents.command("exit 3"), label="c"))
        self.assertEqual(len(self.trajectories()), 6)
        validated(self, self.tmp / "atif")
