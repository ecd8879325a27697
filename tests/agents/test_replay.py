import gzip
import json
import random

from bench.agents.replay import read_samples, replay
from bench.core.errors import InputError
from tests.agents.acting import AgentCase, task
from tests.support import TempCase, data

ROWS = [{"instance_id": id, "model_name_or_path": "m", "model_patch": f"patch {id}\n"} for id in "ab"]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class ReadingTest(TempCase):
    def read(self, content, name="saved.json"):
        path = self.tmp / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return {id: [sample.content for sample in own] for id, own in read_samples(path).items()}

    def test_predictions_are_read_in_every_shape_under_either_suffix(self):
        keyed = {row["instance_id"]: {"model_patch": row["model_patch"]} for row in ROWS}
        shapes = [lines(*ROWS)] + [json.dumps(whole, indent=indent) for whole in (ROWS, keyed) for indent in (None, 2)]
        for text in shapes:
            for content in (text, text.replace("\n", "\r\n\r\n").encode("utf-16"), "\ufeff" + text):
                for name in ("saved.json", "saved.jsonl"):
                    self.assertEqual(self.read(content, name), {"a": [b"patch a\n"], "b": [b"patch b\n"]})
        self.assertEqual(len(self.read(gzip.compress(lines(*ROWS).encode()), "saved.jsonl.gz")), 2)

    def test_a_models_later_prediction_replaces_its_earlier_one(self):
        rows = [ROWS[0] | {"model_patch": None}, ROWS[0], ROWS[0] | {"model_name_or_path": "n", "model_patch": "x"}]
        self.assertEqual(self.read(lines(*rows)), {"a": [b"patch a\n", b"x"]})

    def test_bad_files_are_refused_by_place_and_field(self):
        for content, message in [
            ("", "holds no samples"),
            (lines(ROWS[0], {"task_id": "a"}), r"saved.jsonl:2: has no completion"),
            (lines({"task_id": 3, "completion": ""}), ":1: task_id"),
            (lines({"task_id": "a", "completion": ["x"]}), "completion must be text"),
            ("[3]", r"\(row 1\): expected an object"),
            ("{oops\n" + lines(*ROWS), ":1: not valid JSON"),
        ]:
            with self.assertRaisesRegex(InputError, message):
                self.read(content, "saved.jsonl")

    def test_a_damaged_file_is_read_or_refused_and_never_crashes(self):
        rng = random.Random(1)
        refused = 0
        for _ in range(300):
            text = list(rng.choice([lines(*ROWS), json.dumps(ROWS), json.dumps({"a": ROWS[0]}, indent=1)]))
            text[rng.randrange(len(text))] = rng.choice(['"', "\n", "{", "]", "null", "\\ud800", ""])
            try:
                self.assertTrue(self.read("".join(text)))
            except InputError:
                refused += 1
        self.assertTrue(0 < refused < 300)

    def test_swe_agents_published_predictions_give_one_attempt_each(self):
        samples = read_samples(data("swe-bench/swe-agent-gpt4/predictions.jsonl"))
        self.assertEqual([len(own) for own in samples.values()], [1] * 299)


class ReplayTest(AgentCase):
    def spec(self, *rows):
        (self.tmp / "saved.jsonl").write_text(lines(*rows), encoding="utf-8")
        return replay(self.tmp / "saved.jsonl")

    def test_each_sample_is_an_attempt_that_completes_the_module(self):
        spec = self.spec({"task_id": "t", "completion": " 1"}, {"task_id": "t", "solution": "whole"})
        problem = task({"solution.py": "x ="})
        self.assertEqual(spec.attempts(problem), 2)
        modules = [self.written(self.work(spec, problem, attempt))["solution.py"] for attempt in (1, 2)]
        self.assertEqual(modules, [b"x = 1", b"whole"])

    def test_a_task_without_a_sample_stays_in_the_denominator(self):
        self.assertEqual(self.spec(*ROWS).attempts(task(id="other")), 1)

    def test_an_empty_prediction_changes_nothing(self):
        self.assertEqual(self.work(self.spec({"instance_id": "t", "model_patch": None})).changes, ())

    def test_a_file_for_other_tasks_is_refused_before_the_run(self):
        with self.assertRaisesRegex(InputError, "has nothing for these tasks"):
            self.work(self.spec(*ROWS))
        with self.assertRaisesRegex(InputError, "t has none"):
            self.work(self.spec({"task_id": "t", "completion": ""}))
