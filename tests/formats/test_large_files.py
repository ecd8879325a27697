"""Rows are streamed, and only the chosen tasks are kept."""

import gzip
import json
import random
import subprocess
import sys
import tracemalloc
from unittest import mock

from bench import formats
from bench.core import text
from bench.core.errors import InputError
from bench.core.options import SourceOptions
from bench.formats import selection
from tests.formats.test_swebench import ROW
from tests.support import TempCase, environment, host_or_skip, slow, write

PADDING = "x" * 20_000


def swebench(number):
    return ROW | {"instance_id": f"t{number}", "problem_statement": PADDING}


def humaneval(number):
    prompt = f"def f():\n    '{PADDING}'\n"
    return {"task_id": f"t{number}", "prompt": prompt, "test": "def check(f): f()", "entry_point": "f"}


def securebench(number):
    tests = {"source": "command", "command": ["true"], "workdir": "/app"}
    given = {"repo": "r", "base_commit": "a" * 40, "instructions": PADDING}
    return {"id": f"t{number}", "family": "repo_patch", "input": given, "eval": {"tests": tests}}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


class LargeFileTest(TempCase):
    def select(self, files, **options):
        write(self.tmp, files)
        return formats.select([str(self.tmp / name) for name in files], SourceOptions(**options))

    def peak(self, name, content, **options):
        write(self.tmp, {name: content})
        tracemalloc.start()
        try:
            self.assertEqual(len(formats.load([str(self.tmp / name)], SourceOptions(**options))), 1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def test_memory_does_not_grow_with_the_file(self):
        write(self.tmp, {"pack/manifest.yaml": "id: p\nversion: 1\n"})
        for name, row, saved, options in [
            ("a.jsonl", swebench, lines, {"task": ("t7",)}),
            ("a.jsonl.gz", swebench, lambda rows: gzip.compress(lines(rows), 1), {"limit": 1}),
            ("a.json", swebench, json.dumps, {"task": ("t7",)}),
            ("b.jsonl", humaneval, lines, {"task": ("t7",)}),
            ("pack/tasks.jsonl", securebench, lines, {"task": ("t7",)}),
        ]:
            with self.subTest(name):
                small, large = (self.peak(name, saved(list(map(row, range(size)))), **options) for size in (20, 120))
                self.assertLess(large - small, 100 * len(PADDING) / 10)

    def test_rows_that_are_not_chosen_are_still_checked_and_blocked(self):
        rows = [swebench(1), swebench(2)]
        found = self.select({"a.jsonl": lines(rows), "b.jsonl": lines([*rows, swebench(3)])}, limit=1, exclude=("t2",))
        self.assertEqual({path.name for path in found.tasks[0].beside}, {"a.jsonl", "b.jsonl"})
        self.assertEqual(found.excluded, ["t2"])
        for last, message in [
            (swebench(2) | {"problem_statement": "other"}, "'t2' is used twice"),
            (swebench(3) | {"base_commit": "?"}, "a.jsonl:3: base_commit"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                self.select({"a.jsonl": lines([*rows, last])}, limit=1)

    def test_the_size_limit_is_for_one_row_and_for_what_is_kept(self):
        rows = list(map(swebench, range(30)))
        with mock.patch.object(text, "MAX_BYTES", 200_000), mock.patch.object(selection, "MAX_KEPT", 200_000):
            for saved in (lines, json.dumps):
                self.assertEqual(self.select({"a.json": saved(rows)}, task=("t29",)).tasks[0].id, "t29")
                with self.assertRaisesRegex(InputError, "choose fewer"):
                    self.select({"a.json": saved(rows)})
            for start in (b'{"instance_id": "', b'[{"instance_id": "', b'{\n"instance_id":\n"'):
                with self.subTest(start), self.assertRaisesRegex(InputError, "larger than"):
                    self.select({"a.json.gz": gzip.compress(start + b"x" * 300_000)})

    @slow
    def test_regrade_and_shell_keep_only_the_tasks_that_they_use(self):
        host_or_skip().close()
        write(self.tmp, {"a.jsonl": lines(map(humaneval, range(30)))})
        limited = "from bench.formats import selection; selection.MAX_KEPT = 300_000; import runpy; "
        limited += "runpy.run_module('bench', run_name='__main__')"
        for status, command in [
            (2, "list a.jsonl"),
            (0, "run a.jsonl --task t29 --agent noop --out out"),
            (0, "regrade out --out again"),
            (0, "shell out -c true"),
            (0, "shell a.jsonl t29 -c true"),
        ]:
            argv = [sys.executable, "-c", limited, *command.split()]
            done = subprocess.run(argv, cwd=self.tmp, env=environment(), capture_output=True)
            self.assertEqual(done.returncode, status, done)

    def test_a_list_read_in_pieces_gives_the_same_values_and_lines_of_errors(self):
        rng, path = random.Random(1), self.tmp / "a.json"
        rows = [{"a": "é😀\n,]"}, -1.5e-7, [], True, float("-inf"), "text", 12345678901234] * 2
        for _ in range(300):
            saved = "\n " + json.dumps(rows[: rng.randrange(15)], indent=rng.choice([None, 1])) + "\n"
            at = rng.randrange(3, len(saved))
            path.write_text(saved[:at] + rng.choice(["", "", ",", "x", '"']) + saved[at + rng.randrange(2) :])
            with mock.patch.object(text, "_PIECE", rng.randrange(1, 9)):
                streamed = outcome(lambda: [row for _, row in text.read_rows(path)])
            self.assertEqual(streamed, outcome(lambda: text.read_json(path)), path.read_text())

    def test_another_encoding_is_refused_by_line_far_into_a_file(self):
        with self.assertRaisesRegex(InputError, "a.jsonl:6: not UTF-8"):
            self.select({"a.jsonl": lines(map(swebench, range(5))) + b'{"a": "\xe9"}\n'})


def outcome(read):
    try:
        return read()
    except InputError as error:
        return error.where
