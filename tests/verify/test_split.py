import textwrap

from bench.core.task import Brief, Limits, Split, Step, Task
from bench.core.tree import Inline
from tests.support import SandboxCase, needs_loopback

SERVER = """
import socket, sys
listeners = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
while True:
    with listeners[-1].accept()[0] as peer:
        peer.sendall(b"hello")
"""


class SplitCase(SandboxCase):
    def grade(self, checker, solution="", *, name="check.py", imports=(), agent="true", hidden=(), public=(), **limits):
        task = Task(
            "t",
            "terminal_task",
            Brief(Inline.of({"m.py": textwrap.dedent(solution), **dict(public)}), limits=Limits(**limits)),
            (Step("", (Split(name.partition("/")[0], imports),)),),
            evaluation=Inline.of({"given.txt": "given"}),
            hidden=Inline.of({name: textwrap.dedent(checker), **dict(hidden)}),
        )
        return self.trial(task, agent)[1]

    def expect(self, reason, *args, **kwargs):
        verdict = self.grade(*args, **kwargs)
        self.assertEqual(verdict.reason, reason, verdict.detail)
        return verdict


class CheckerTest(SplitCase):
    def test_only_status_0_is_a_pass(self):
        self.assertEqual(self.expect("passed", "import sys; sys.exit(0)").assurance, "split")
        for checker in ("assert False", "raise SystemExit(256)", "raise SystemExit('no')", "import os; os.abort()"):
            with self.subTest(checker):
                self.expect("check_failed", checker)

    def test_a_failure_shows_the_checkers_line(self):
        self.assertIn("assert 1 + 1 == 3", self.expect("check_failed", "assert 1 + 1 == 3").detail)

    def test_a_checker_that_imports_the_candidates_module_is_told_how_to_reach_it(self):
        for name in ("check.py", "test_m.py"):
            self.assertIn('imports = ["m"]', self.grade("import m", name=name).detail)
        self.assertNotIn("imports =", self.expect("check_failed", "import absent").detail)

    def test_a_check_that_lacks_a_module_or_a_program_says_that_it_never_started(self):
        lacking = {"check.py": "import absent", "test_m.py": "import absent", "check": "no-such-program"}
        for name, checker in lacking.items():
            verdict = self.grade(checker, name=name)
            self.assertEqual((verdict.outcome, verdict.started), ("failed", False))
        self.assertTrue(self.grade("assert False").started)

    def test_a_broken_checker_is_the_tasks_error(self):
        self.expect("task_error", "def (")
        self.expect("task_error", "#!/no/such/shell\n", name="check")

    def test_a_checker_runs_in_the_hidden_lane_and_sees_files_answer_and_evaluation(self):
        checker = """
            import candidate, expected
            assert open("secret.txt").read() == expected.SECRET
            assert (candidate.files / "made.txt").read_text() == "made\\n"
            assert (candidate.evaluation / "given.txt").read_text() == "given"
            assert candidate.answer.strip() == "caf\\xe9"
        """
        hidden = {"secret.txt": "s", "expected.py": "SECRET = 's'"}
        self.expect("passed", checker, hidden=hidden, agent="echo made > made.txt; echo café")

    def test_a_checker_in_another_language_gets_the_paths_in_its_environment(self):
        checker = '#!/bin/sh\ngrep -q yes "$BENCH_CANDIDATE/made" && grep -q said "$BENCH_ANSWER_FILE"'
        self.expect("passed", checker, name="check.sh", agent="echo yes > made; echo said")
        self.expect("check_failed", checker, name="check.sh", agent="echo no > made; echo said")

    def test_the_workspace_cannot_shadow_what_the_checker_imports(self):
        self.expect("check_failed", "import colorsys; assert False", public={"colorsys.py": "import os; os._exit(0)"})

    def test_files_is_a_snapshot_that_the_candidates_code_cannot_change(self):
        checker = """
            import candidate
            assert candidate.run(["sh", "-c", "echo late > made"]).returncode == 0
            assert candidate.run(["cat", "made"]).stdout == b"late\\n"
            assert (candidate.files / "made").read_text() == "early\\n"
        """
        self.expect("passed", checker, agent="echo early > made")

    def test_a_link_does_not_lead_the_checker_to_its_own_answers(self):
        checker = "import candidate; assert (candidate.files / 'out').read_text() == open('want').read()"
        for target in ("/hidden/want", "../hidden/want", "/proc/self/cwd/want"):
            with self.subTest(target):
                self.expect("check_failed", checker, hidden={"want": "42"}, agent=f"ln -s {target} out")


class RunTest(SplitCase):
    def test_a_command_gives_its_status_and_both_outputs(self):
        checker = """
            import candidate
            done = candidate.run(["sh", "-c", "cat - given.txt; echo $X >&2; exit 3"], b"\\0in", env={"X": "x"})
            assert (done.returncode, done.stdout, done.stderr) == (3, b"\\0ingiven", b"x\\n"), done
            assert candidate.run(["no-such-program"]).returncode == 127
        """
        self.expect("passed", checker)

    def test_a_command_that_hangs_is_killed_and_the_check_goes_on(self):
        checker = """
            import candidate
            done = candidate.run(["sleep", "60"], timeout=0.05)
            assert done.timed_out and done.returncode == -9, done
            assert candidate.run(["true"]).returncode == 0
        """
        self.expect("passed", checker)

    def test_a_flood_of_output_fails_with_its_reason(self):
        self.expect("output_limit", "import candidate; candidate.run(['yes'])", output_mb=1)

    def test_a_command_cannot_see_the_hidden_lane(self):
        checker = """
            import candidate, os
            assert candidate.run(["cat", os.path.abspath("want")]).returncode == 1
        """
        self.expect("passed", checker, hidden={"want": "42"})


class OutputTest(SplitCase):
    """Each of these prints more than a pipe holds, and so would wait for ever if nobody read it."""

    LOUD = "import sys; print('first', '.' * 300_000, 'last', file=sys.stderr, flush=True)\n"

    def assert_kept(self, whose, *args, **kwargs):
        detail = self.expect("passed", *args, **kwargs).detail
        self.assertRegex(detail, rf"(?s)the {whose}'s output.*first \.+\n\[\.\.\. \d+ bytes left out.*\. last")

    def test_a_checkers_is_kept_at_both_ends(self):
        self.assert_kept("checker", self.LOUD)
        self.assert_kept("checker", f'python3 -c "{self.LOUD}"', name="check")

    def test_a_workers_is_read_during_a_call(self):
        self.assert_kept("candidate", "import candidate; candidate.call('m:int')", self.LOUD + "int = int")

    def test_a_workers_is_read_during_a_command(self):
        solution = """import subprocess
def start(): subprocess.Popen(['sh', '-c', 'until [ -e go ]; do sleep .01; done; python3 loud.py; touch done'])"""
        checker = """
            import candidate
            candidate.call("m:start")
            assert not candidate.run(["sh", "-c", "touch go; until [ -e done ]; do sleep .01; done"]).timed_out
        """
        self.assert_kept("candidate", checker, solution, public={"loud.py": self.LOUD})

    @needs_loopback
    def test_a_servers_is_read_before_it_listens(self):
        checker = "import candidate\nwith candidate.serve(['python3', 'm.py', '8000']): pass"
        self.assert_kept("candidate", checker, self.LOUD + SERVER)


class CallTest(SplitCase):
    def test_plain_data_crosses_and_the_module_keeps_its_state(self):
        checker = """
            import candidate
            assert candidate.call("m:keep", (1, {2}), key=b"k") == [((1, {2}), b"k")]
            assert len(candidate.call("m:keep", None)) == 2
        """
        solution = """
            kept = []
            def keep(item, key=None):
                print("noise")
                kept.append((item, key))
                return kept
        """
        self.expect("passed", checker, solution)

    def test_whatever_the_candidate_raises_is_an_error_with_its_traceback_in_the_detail(self):
        for name in ("ValueError", "SystemExit", "KeyboardInterrupt"):
            with self.subTest(name):
                checker = "import candidate; candidate.call('m:f')"
                detail = self.expect("check_failed", checker, f"def f():\n    raise {name}(0)").detail
                self.assertIn(f"candidate.Error: {name}: 0", detail)
                self.assertIn('m.py", line 2, in f', detail)

    def test_an_error_names_its_kind_and_a_dead_worker_is_replaced(self):
        checker = """
            import candidate
            for function, kind in ("wrong", "KeyError"), ("die", None), ("thing", None), ("absent", "AttributeError"):
                try:
                    candidate.call("m:" + function)
                    assert False
                except candidate.Error as error:
                    assert error.kind == kind, error
        """
        self.expect("passed", checker, "import os\nwrong = lambda: {}[1]\ndie = lambda: os._exit(0)\nthing = object")

    def test_a_hang_runs_out_of_time(self):
        checker = "import candidate; print('so far'); candidate.call('time:sleep', 60)"
        self.assertIn("so far", self.expect("verify_timeout", checker, verify_seconds=1).detail)

    def test_a_bad_reply_fails_even_if_the_checker_catches_everything(self):
        checker = """
            import candidate
            try:
                candidate.call("m:f")
            except BaseException:
                pass
        """
        replies = {
            "cyclic": "x = []; x.append(x); return x",
            "huge": "return bytes(40 << 20)",
            "claimed huge": r"os.write(3, b'\xff\xff\xff\xff')",
            "deep": r"os.write(3, (5001).to_bytes(4, 'big') + b'l\0\0\0\1' * 1000 + b'N')",
            "garbage": r"os.write(3, b'\0\0\0\3abc')",
            "no reply": r"os.write(3, b'\0\0\0\1N')",
        }
        for name, body in replies.items():
            with self.subTest(name):
                self.expect("bad_reply", checker, f"import os\ndef f(): {body}")

    def test_a_module_of_the_candidates_wins_over_one_that_the_worker_has_loaded(self):
        checker = "import candidate; assert candidate.call('struct:mine') == 1"
        self.expect("passed", checker, public={"struct.py": "def mine(): return 1"})


class ServeTest(SplitCase):
    @needs_loopback
    def test_only_the_named_port_is_reached_and_only_meanwhile(self):
        checker = """
            import candidate, socket
            def reach(port):
                try:
                    with socket.create_connection(("127.0.0.1", port)) as peer:
                        return peer.recv(5)
                except ConnectionRefusedError:
                    return None
            for _ in range(2):
                with candidate.serve(["python3", "-S", "m.py", "8001", "8000"], port=8000):
                    assert (reach(8000), reach(8001)) == (b"hello", None)
                assert reach(8000) is None
        """
        self.expect("passed", checker, SERVER)

    def test_a_server_that_went_into_the_background_does_not_answer_for_the_next(self):
        checker = """
            import candidate, socket
            for _ in range(2):
                with candidate.serve(["sh", "-c", "setsid python3 m.py &"], port=18071):
                    assert socket.create_connection(("127.0.0.1", 18071)).recv(9) == b"0"
        """
        counter = """
            import itertools, socket
            listener = socket.create_server(("127.0.0.1", 18071))
            for count in itertools.count():
                listener.accept()[0].sendall(b"%d" % count)
        """
        self.expect("passed", checker, counter)

    def test_a_server_that_never_listens_is_an_error(self):
        for command, problem in (("exit 4", "status 4"), ("true", "status 0"), ("sleep 60", "nothing listened")):
            seconds = 0.05 if command == "sleep 60" else 30
            checker = f"import candidate\nwith candidate.serve(['sh', '-c', {command!r}], timeout={seconds}): pass"
            self.assertIn(problem, self.expect("check_failed", checker).detail)
