"""All that the release made public is still there: commands, flags, scripts, names, fields and variables."""

import dataclasses
import functools
import importlib
import inspect
import json
import unittest
from pathlib import Path

from bench.core.task import Brief, Split, Step, Task
from bench.core.tree import Inline
from tests.compatibility import interface
from tests.run.fixtures import SOLVE, RunCase, command
from tests.support import ROOT

PINNED = json.loads(Path(__file__).with_name("interface.json").read_bytes())


class InterfaceTest(unittest.TestCase):
    def test_commands_keep_their_flags(self):
        today = interface.flags()
        for name, flags in PINNED["flags"].items():
            self.assertEqual(set(flags) - set(today[name]), set(), name)

    def test_names_keep_their_import_paths_and_their_fields_in_order(self):
        for name, released in PINNED["names"].items():
            module, _, path = name.partition(":")
            with self.subTest(name):
                value = functools.reduce(getattr, path.split("."), importlib.import_module(module))
                if inspect.isclass(value) and not dataclasses.is_dataclass(value):
                    self.assertEqual([each for each in released if not hasattr(value, each)], [])
                else:
                    self.assertEqual(interface.members(value)[: len(released)], released)

    def test_scripts_and_the_files_that_the_manual_named_exist(self):
        self.assertEqual([path for path in PINNED["paths"] if not (ROOT / path).exists()], [])


class BehaviourTest(RunCase):
    def test_agents_and_checkers_keep_their_variables(self):
        check = """import candidate, os
assert all(map(os.environ.get, ("BENCH_CANDIDATE", "BENCH_ANSWER_FILE", "BENCH_EVALUATION")))
assert candidate.files.is_dir() and candidate.evaluation and candidate.answer == "Say so."
"""
        step = Step("Say so.", (Split("check.py"),))
        task = Task("t", "terminal_task", Brief(), (step,), hidden=Inline.of({"check.py": check}))
        agent = 'test "$BENCH_WORKSPACE" = "$PWD" -a -d "$HOME" -a -d "$TMPDIR" && cat "$BENCH_PROMPT_FILE"'
        self.assertEqual(self.trial(task, agent)[1].reason, "passed")

    def test_exit_statuses(self):
        for status, flag in enumerate((f"--command={SOLVE}", "--agent=noop", "--agent=unknown")):
            self.assertEqual(command("run", self.source, flag, "--out", self.tmp / str(status))[0], status)
