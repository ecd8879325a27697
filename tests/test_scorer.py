"""A Scorer where trainers put it. Each test that forks runs in a Python of its own."""

import gc
import os
import pickle
import subprocess
import sys
import textwrap
from unittest import mock

from bench import api
from tests.run.fixtures import RunCase
from tests.support import environment, write

START = """
import multiprocessing, os, sys, threading, time
from bench import api
scorer = api.Scorer(api.load(sys.argv[1]))
def score(scorer=scorer):
    return scorer.score("t1", files={"out.txt": "done\\n"}).reason
def forked(_):
    return score()
"""


class ProcessTest(RunCase):
    def output(self, script):
        path = write(self.tmp, {"main.py": START + textwrap.dedent(script)}) / "main.py"
        argv = [sys.executable, "-W", "ignore", path, self.source]
        done = subprocess.run(argv, env=environment(), capture_output=True, text=True, timeout=60)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout.split()

    def test_forked_workers_score_and_close_returns_while_they_live(self):
        script = """
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(*pool.map(forked, range(2)), *pool.map(score, [scorer]), score())
                scorer.close()
                print(*pool.map(forked, [0]))
        """
        self.assertEqual(self.output(script), ["passed"] * 5)

    def test_a_workers_error_reaches_its_parent(self):
        script = """
            with multiprocessing.get_context("fork").Pool(1) as pool:
                try:
                    pool.apply_async(scorer.score, ["t9"]).get(30)
                except api.BenchError as error:
                    print(error)
        """
        self.assertEqual(self.output(script)[:3], ["'t9':", "is", "not"])

    def test_a_child_that_closes_and_exits_leaves_its_parents_episode_alone(self):
        script = """
            score()
            episode = scorer.start("t1")
            if not os.fork():
                try:
                    episode.run("true")
                except api.BenchError:
                    print("refused", score(), flush=True)
                episode.close()
                scorer.close()
                sys.exit()
            os.wait()
            episode.write("out.txt", "done\\n")
            print(episode.finish().reason, score())
        """
        self.assertEqual(self.output(script), ["refused", "passed", "passed", "passed"])

    def test_a_child_that_is_forked_during_a_command_does_not_keep_its_input_open(self):
        checker = "import candidate\nassert not candidate.run(['sh', 'slow'], b'x' * 900_000, timeout=10).timed_out"
        write(self.source, {"t1/hidden/check.py": checker, "t1/public/slow": "sleep 0.5; cat >/dev/null"})
        script = """
            thread = threading.Thread(target=lambda: print(score()))
            thread.start()
            alive, dead = os.pipe()
            for _ in range(15):
                if not os.fork():
                    os.close(dead)
                    os.read(alive, 1)
                    os._exit(0)
                time.sleep(0.05)
            thread.join()
        """
        self.assertEqual(self.output(script), ["passed"])


class PickleTest(RunCase):
    def test_a_copy_works_after_the_original_is_closed_and_is_cleaned_up_when_it_is_dropped(self):
        with api.Scorer(self.tasks(), api.RunOptions(notice=lambda text: None)) as scorer:
            data = pickle.dumps(scorer)
        copy = pickle.loads(data)
        scratch, episode = copy._resources()[1].host.scratch, copy.start("t1")
        del copy
        gc.collect()
        episode.write("out.txt", "done\n")
        self.assertEqual(episode.finish().outcome, "passed")
        del episode
        gc.collect()
        self.assertFalse(scratch.exists())

    def test_a_pickle_holds_no_key(self):
        self.enterContext(mock.patch.dict(os.environ, OPENAI_API_KEY="sk-the-secret-key"))
        for program in ({}, {"command": "true"}):
            judge = api.judge(api.JudgeOptions("m", "http://127.0.0.1:9/v1", **program))
            with api.Scorer(self.tasks(), judge=judge) as scorer:
                data = pickle.dumps(scorer)
            self.assertNotIn(b"the-secret-key", data)
            self.assertEqual(pickle.loads(data)._judge.secrets, ("sk-the-secret-key",))
