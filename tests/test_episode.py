"""A trial that a training loop drives."""

import math
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from bench import api
from bench.sandbox import owner
from bench.sandbox.launcher import leftovers
from tests.images.making import OwnStore, system
from tests.run.fixtures import HIDDEN, SOLVE, RunCase
from tests.support import eventually, needs, needs_loopback, needs_overlay, write


class EpisodeCase(RunCase):
    def scorer(self, task=None, options=None, agent=None, **limits):
        task = task or self.tasks()[0]
        task = replace(task, brief=replace(task.brief, limits=replace(task.brief.limits, **limits)))
        return self.enterContext(api.Scorer([task], options, agent=agent))

    def start(self, *args, **more):
        return self.scorer(*args, **more).start("t1")


class VerdictTest(EpisodeCase):
    def test_the_same_commands_get_the_verdict_that_they_get_in_a_run(self):
        task = replace(self.tasks()[0], policy=api.Policy(rules=("tests",)))
        scorer = self.scorer(task)
        for line in (SOLVE, "true", f"{SOLVE}; echo > test_a.py", "ln -s /hidden/check.py out.txt"):
            with scorer.start(task) as episode:
                episode.run(line)
                ours, theirs = episode.finish(), self.trial(task, line)[1]
            self.assertEqual(replace(ours, detail=""), replace(theirs, detail=""), line)

    @needs("bash")
    def test_commands_get_what_bashrc_activates_and_none_of_its_noise(self):
        episode = self.start()
        bashrc = "case $- in *i*) ;; *) return;; esac; echo Welcome; cd /; export A=1; f() { echo 2; }; alias echo=no"
        episode.run(f"cat >~/.bashrc <<'END'\n{bashrc}\nEND")
        result = episode.run('echo $A; f; echo "$PWD"; exit 3')
        self.assertEqual((result.output, result.returncode), ("1\n2\n/workspace\n", 3))

    def test_commands_get_an_agents_variables(self):
        episode, line = self.start(), 'env | cut -d= -f1 | grep BENCH_ | sort; cat "$BENCH_PROMPT_FILE"'
        theirs = self.trial(self.tasks()[0], line)[0].steps[0].ending.answer
        self.assertEqual(episode.run(line, timeout=math.inf).output.strip(), theirs.strip())
        self.assertIn(episode.instruction.strip(), theirs)

    def test_nothing_hidden_is_within_reach_even_under_a_mount(self):
        write(self.tmp, {"beside": "control"}).chmod(0o755)
        episode = self.start(agent=api.AgentOptions(mounts=[f"{self.tmp}:/all"], env=["WORD=given"]))
        output = episode.run(f"echo $WORD; grep -rhs -e control -e {HIDDEN} /all /workspace /.bench/files/*.txt").output
        self.assertEqual(output, "given\ncontrol\n")

    def test_a_task_that_asks_for_hosts_needs_them_granted(self):
        task = self.tasks()[0]
        scorer = self.scorer(replace(task, brief=replace(task.brief, hosts=("example.org",))))
        self.assertRaisesRegex(api.BenchError, "not granted", scorer.start, "t1")

    def test_each_step_has_its_instruction_and_a_new_sandbox_on_the_work_so_far(self):
        task = self.tasks()[0]
        steps = (api.Step("one"), api.Step("two", task.checks), api.Step("three", fresh=True))
        episode = self.start(replace(task, steps=steps))
        seen = []
        for line in (f"{SOLVE}; touch /tmp/note", "ls . /tmp/note 2>&-", "ls"):
            seen.append((episode.instruction, episode.run(line).output, episode.finish()))
        self.assertEqual(seen[:2], [("one", "", None), ("two", ".:\nout.txt\n", None)])
        self.assertEqual((*seen[2][:2], seen[2][2].outcome), ("three", "", "passed"))

    @needs_loopback
    def test_a_server_that_is_left_running_is_graded(self):
        check = "import socket; socket.create_connection(('127.0.0.1', 8123)).close()"
        episode = self.start(replace(self.tasks()[0], services=(8123,), hidden=api.Inline.of({"check.py": check})))
        episode.run("python3 -m http.server -b 127.0.0.1 8123 &")
        self.assertEqual(episode.finish().reason, "passed")


class HostileTest(EpisodeCase):
    def test_whatever_the_commands_do_ends_in_a_verdict_and_leaves_no_process(self):
        scorer = self.scorer(processes=16, disk_mb=4, memory_mb=64, output_mb=1)
        before = set(leftovers.descendants(os.getpid()))
        cases = {
            "kill -9 -1; kill -9 1": "check_failed",
            "kill -STOP -1; kill -STOP $$": "check_failed",
            "setsid sleep 100 & chmod 0 . /.bench/files": "sandbox_died",
            "rm /.bench/files/*; mkdir /.bench/files/command.sh": "sandbox_died",
            "for n in $(seq 40); do sleep 100 & done": "check_failed",
            "head -c 9000000 /dev/zero > big": "disk_limit",
            "python3 -c 'import time; a = b\"x\" * (200 << 20); time.sleep(9)'": "check_failed",
            "head -c 3000000 /dev/zero": "check_failed",
            "printf '\\377\\0'; mkfifo out.txt; mkdir -p $(printf 'd/%.0s' $(seq 70))": "capture_refused",
            "echo \0\ud800": "check_failed",
        }
        for line, reason in cases.items():
            with self.subTest(line), scorer.start("t1") as episode:
                episode.run(line, timeout=9 if "python" in line else 0.2)
                episode.write("later.txt", "text")
                self.assertIsInstance(episode.run("true", timeout=0.2).output, str)
                self.assertEqual(episode.finish().reason, reason)
        self.assertTrue(eventually(lambda: set(leftovers.descendants(os.getpid())) <= before))

    def test_a_command_that_times_out_leaves_its_output_and_the_episode_goes_on(self):
        episode = self.start()
        self.assertEqual(episode.run("echo so far; sleep 100", 1), api.CommandResult("so far\n", -9, "timeout"))
        episode.run(SOLVE)
        self.assertEqual(episode.finish().outcome, "passed")

    def test_the_deadline_ends_a_command_and_nothing_is_done_after_it(self):
        episode = self.start(agent_seconds=0.3)
        self.assertEqual(episode.run("sleep 100", timeout=100).stopped, "agent_timeout")
        self.assertEqual(episode.run(SOLVE), api.CommandResult("", -9, "agent_timeout"))
        episode.write("out.txt", "done\n")
        self.assertEqual((episode.stopped, episode.finish().reason), ("agent_timeout", "agent_timeout"))

    def test_the_deadline_kills_what_runs_in_the_background_while_the_caller_is_away(self):
        episode = self.start(agent_seconds=1)
        episode.run(f"setsid sh -c 'sleep 20; {SOLVE}' &")
        self.assertTrue(eventually(episode._trial.sandbox.is_idle))
        self.assertEqual(episode.finish().reason, "agent_timeout")

    def test_a_host_that_dies_is_an_error_and_the_scorer_starts_another(self):
        scorer = self.scorer()
        episode, host = scorer.start("t1"), scorer._resources()[1].host
        os.kill(host._server.pid, signal.SIGKILL)
        eventually(lambda: not host.is_up)
        episode.run(SOLVE)
        self.assertEqual(episode.finish().reason, "host_error")
        self.assertEqual(scorer.score("t1", files={"out.txt": "done\n"}).outcome, "passed")


class FilesTest(EpisodeCase):
    def test_files_round_trip_through_inner_links_and_keep_their_modes(self):
        for level in ("namespaces", "process"):
            episode = self.start(options=api.RunOptions(isolation=level))
            episode.run('mkdir real; ln -s real near; ln -s "$PWD/real" far; echo > real/tool; chmod +x real/tool')
            episode.write("near/tool", "echo ran")
            episode.write("/workspace/far/new/é", b"\0\xff")
            self.assertEqual((episode.run("real/tool").output, episode.read("real/new/é")), ("ran\n", b"\0\xff"), level)

    def test_no_path_leads_out_even_where_a_command_could_go(self):
        outside = write(self.tmp / "outside", {"f": "kept"})
        for path in (self.tmp, outside, outside / "f"):
            os.chown(path, *owner())
        episode = self.start(options=api.RunOptions(isolation="process"))
        episode.run(f"ln -s {outside} d; ln -s {outside}/f f; ln -s loop loop")
        for path in ("d/f", "f", f"{outside}/f", f"../../../../../..{outside}/f", "../a", "loop", "", "a\0", "\ud800"):
            with self.subTest(path=ascii(path)):
                self.assertRaises(api.BenchError, episode.read, path)
                self.assertRaises(api.BenchError, episode.write, path, "changed")
        self.assertEqual((outside / "f").read_text(), "kept")

    def test_what_is_no_file_is_refused_and_the_episode_goes_on(self):
        episode = self.start(output_mb=1)
        episode.run(f"mkdir folder; mkfifo fifo; truncate -s 2M large; {SOLVE}")
        for path in ("absent", "folder", "fifo", "large"):
            self.assertRaisesRegex(api.BenchError, "cannot be read", episode.read, path)
        for path in ("folder", "large/below", "n" * 300):
            self.assertRaisesRegex(api.BenchError, "cannot be written", episode.write, path, "")
        wrong = [("run", ["ls"]), ("run", "ls", "1"), ("run", "ls", -1), ("write", "a", 1), ("read", 1), ("finish", 1)]
        self.assertRaisesRegex(api.BenchError, "names a folder", episode.write, "new/", "")
        for name, *args in (*wrong, ("run", "ls", 10**400)):
            self.assertRaisesRegex(api.BenchError, "must be", getattr(episode, name), *args)
        self.assertEqual(episode.finish().outcome, "passed")


@needs_overlay
class ImageTest(OwnStore, EpisodeCase):
    def test_an_absolute_path_or_link_stays_in_the_image(self):
        self.store("small", system())
        task = self.tasks()[0]
        episode = self.start(replace(task, brief=replace(task.brief, environment=api.Environment("small"))))
        episode.run("ln -s /etc/passwd link")
        episode.write("/opt/new", "text")
        self.assertEqual(
            (episode.read("link").decode(), episode.run("cat /opt/new").output), (system()["etc/passwd"], "text")
        )


class ClosingTest(EpisodeCase):
    def test_closing_from_another_thread_ends_a_running_command(self):
        for closes in ("episode", "scorer"):
            scorer = self.scorer()
            episode = scorer.start("t1")
            with ThreadPoolExecutor(1) as thread:
                running = thread.submit(episode.run, "sleep 100")
                self.assertTrue(eventually(lambda episode=episode: not episode._trial.sandbox.is_idle()))
                (episode if closes == "episode" else scorer).close()
                self.assertEqual(running.result(30).returncode, -9)
            for name, *args in (("run", "ls"), ("read", "a"), ("write", "a", ""), ("finish",)):
                self.assertRaisesRegex(api.BenchError, "closed", getattr(episode, name), *args)
        self.assertRaisesRegex(api.BenchError, "closed", scorer.start, "t1")

    def test_episodes_are_apart_and_leave_nothing_behind(self):
        def census():
            return len(os.listdir("/proc/self/fd")), threading.active_count(), len(leftovers.descendants(os.getpid()))

        scorer = self.scorer()
        before = census()
        episodes = [scorer.start("t1") for _ in range(64)]
        for number, episode in enumerate(episodes):
            episode.write("out.txt", "done\n" if number % 8 == 0 else "wrong")
        verdicts = [episode.finish().score for episode in episodes[:16]]
        for episode in episodes[16:]:
            episode.close()
        self.assertEqual(verdicts, [1, 0, 0, 0, 0, 0, 0, 0] * 2)
        self.assertTrue(eventually(lambda: all(now <= was for now, was in zip(census(), before, strict=True))))
        self.assertEqual(list(scorer._resources()[1].host.scratch.glob("blobs-*")), [])
