"""Task digests, agent digests and the keys of set-up layers are what the release computed."""

import dataclasses
import json
from pathlib import Path
from unittest import mock

from bench import agents, formats
from bench.core import identity
from bench.core.task import Limits
from bench.images import roots
from bench.images.image import Image, Layer
from bench.run import digests
from tests.compatibility.samples import SOURCES, write_sources
from tests.support import TempCase, needs

PINNED = json.loads(Path(__file__).with_name("digests.json").read_bytes())


@needs("git")
class DigestTest(TempCase):
    def setUp(self):
        self.tasks = [task for source in write_sources(self.tmp) for task in formats.load([source])]

    def test_tasks_of_every_format(self):
        self.assertLessEqual(formats.FORMATS.keys() - {"native", "suite"}, SOURCES.keys())
        self.assertEqual({task.id: digests.of_task(task) for task in self.tasks}, PINNED["tasks"])

    def test_set_up_layers(self):
        image = Image((Layer("0" * 64, 1),), (("A", "1"),), "/app", "ann")
        self.enterContext(mock.patch.object(roots, "_host_system", lambda: ("x86_64", ("glibc", "2.36"), (3, 11))))
        keys = {}
        for task in self.tasks:
            for environment in task.environments:
                for name in ("base", "host"):
                    for step in environment.setup:
                        keys.setdefault(task.id, []).append(roots.layer_key(name, image, "/app", step)[:16])
        self.assertEqual(keys, PINNED["layers"])

    def test_agents_of_every_kind(self):
        options = agents.AgentOptions(files=[self.tmp / "agents/agents.toml"], hosts=["example.org"])
        found = {agent.label: digests.of_agent(agent, []) for agent in agents.load_agents(options)}
        self.assertEqual(found, PINNED["agents"])

    def test_a_later_field_counts_only_once_it_is_set(self):
        more = [("cores", int, 1), ("gpus", list, dataclasses.field(default_factory=list))]
        later = dataclasses.make_dataclass("Limits", more, bases=(Limits,), frozen=True)
        self.assertEqual(identity.fields(later()), identity.fields(Limits()))
        self.assertEqual(identity.fields(later(cores=2)), {**identity.fields(Limits()), "cores": 2})
