import unittest

from bench.agents import load_agents
from bench.core.errors import InputError
from bench.core.options import AgentOptions, ModelOptions


def labels(**options):
    return [spec.label for spec in load_agents(AgentOptions(**options))]


class RosterTest(unittest.TestCase):
    def test_the_default_agent_is_the_reference(self):
        self.assertEqual(labels(), ["reference"])

    def test_repeated_agents_get_labels_of_their_own(self):
        self.assertEqual(labels(agents=["noop"], commands=["a", "b"]), ["noop", "command", "command-2"])

    def test_mistakes_are_named(self):
        for options, message in [
            ({"agents": ["referance"]}, "did you mean 'reference'"),
            ({"agents": ["replay"]}, "replay:FILE"),
            ({"agents": ["noop"], "model": ModelOptions("m")}, "none of these agents uses a model"),
            ({"model": ModelOptions(base_url="http://127.0.0.1:1")}, "--model: is missing"),
            ({"agents": ["replay:~nosuchuser/f"]}, "~nosuchuser/f: "),
            ({"model": ModelOptions("m", "http://127.0.0.1:1", prices="~nosuchuser/f")}, "~nosuchuser/f: "),
            ({"commands": [" "]}, "--command: is empty"),
        ]:
            with self.assertRaisesRegex(InputError, message):
                labels(**options)
