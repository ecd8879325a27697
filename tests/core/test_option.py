import random
import unittest
from pathlib import Path

from bench.cli import parse
from bench.core.option import Invocation
from bench.core.options import AgentOptions, RunOptions


class InvocationTest(unittest.TestCase):
    def test_its_words_parse_to_the_same_data_whatever_the_values_look_like(self):
        rng, texts = random.Random(1), ["a b", "--out", "-x", "--", "a=b", "--env=A=1", "é"]
        for _ in range(30):
            flags = {"command": [text for text in rng.sample(texts, 2) if text != "--"], "model": rng.choice(texts[:3])}
            flags |= {"timeout": 0.5, "retries": 0, "offline": True}
            invocation = Invocation("run", tuple(text for text in rng.sample(texts, 2) if text != "--"), flags)
            self.assertEqual(parse(invocation.words()).invocation, invocation)

    def test_a_value_that_looks_like_a_flag_is_neither_removed_nor_redacted(self):
        invocation = parse(["run", "--command=--env", "A=1", "--out", "o", "--env", "B=2"]).invocation
        self.assertEqual(invocation.redacted().without("out").words(), ["run", "A=1", "--command=--env", "--env", "B"])

    def test_one_flag_fills_every_class_that_declares_it(self):
        flags = parse(["run", "--allow-host", "a.example", "--ca-file", "ca", "--shard", "2/3", "--retries=0"]).flags
        agents, run = AgentOptions.of(flags), RunOptions.of(flags)
        self.assertEqual((agents.hosts, run.images.hosts), (("a.example",),) * 2)
        self.assertEqual((run.images.ca_file, run.shard, agents.model.retries), (Path("ca"), (2, 3), 0))
