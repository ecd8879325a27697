from unittest import mock

from bench.core.errors import BenchError
from bench.results import Key, Run, integrity
from bench.results.merge import merge
from bench.run import plan
from tests.run.fixtures import SOLVE, RunCase, command

ONLY_FIRST = f"grep -q 'Task 1' && {SOLVE}"


def verdicts(run):
    return {each.key: (each.reason, each.score, each.digests["task"], each.digests["agent"]) for each in run.records()}


class ShardTest(RunCase):
    def shard(self, number, of=2, name=None, **options):
        out = self.tmp / (name or f"shard-{number}")
        return self.execute(ONLY_FIRST, shard=(number, of), out=out, **options).folder

    def test_shards_cover_each_trial_once_and_share_out_each_agent(self):
        keys = [Key(f"t{task}", agent, 1) for task in range(8) for agent in ("quick", "slow")]
        for count in range(1, 17):
            parts = [plan.shard(keys, (number, count)) for number in range(1, count + 1)]
            self.assertCountEqual([key for part in parts for key in part], keys)
            slow = [sum(key.agent == "slow" for key in part) for part in parts]
            self.assertLessEqual(max(slow) - min(slow), 1)

    def test_merged_shards_are_the_same_as_one_run(self):
        shards, whole = [self.shard(2), self.shard(1)], self.execute(ONLY_FIRST)
        self.assertEqual(command("merge", *shards, "--out", self.tmp / "merged")[0], 1)
        merged = Run.open(self.tmp / "merged")
        self.assertEqual((verdicts(merged), merged.planned), (verdicts(whole), whole.planned))
        self.assertEqual(integrity.check(merged.folder), [])

    def test_gaps_overlaps_strangers_and_edits_are_refused(self):
        first, second, longer = self.shard(1), self.shard(2), self.shard(2, name="longer", repeat=2)
        other = self.execute(SOLVE, shard=(2, 2), out=self.tmp / "other").folder
        cases = {
            "a gap: no folder is shard 2/2": [first],
            "overlaps .*shard-1: both are shard 1": [first, second, first],
            "not of the same run.*--repeat": [first, longer],
            "not of the same run.*the agent command differs": [first, other],
        }
        for message, folders in cases.items():
            self.assertRaisesRegex(BenchError, message, merge, folders, self.out)
        (second / "results.jsonl").write_bytes(b"")
        self.assertRaisesRegex(BenchError, "shard-2: results.jsonl: is cut off", merge, [first, second], self.out)
        self.assertFalse(self.out.exists())

    def test_a_merge_catches_up_with_a_shard_that_was_resumed(self):
        with mock.patch("bench.verify.graders.verify", side_effect=OSError("flaky")):
            first = self.shard(1)
        shards = [first, self.shard(2)]
        self.assertEqual(merge(shards, self.out).summary["errors"], 1)
        self.shard(1, resume=True)
        merged = merge(shards, self.out, resume=True)
        self.assertEqual([each.outcome for each in merged.records("journal.jsonl")], ["error", "failed", "passed"])
        self.assertEqual((merged.summary["total"], integrity.check(self.out)), (2, []))
