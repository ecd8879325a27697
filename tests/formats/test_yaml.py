import json
import random
import unittest

from bench.core.errors import InputError
from bench.formats.securebench.yaml import parse

SAMPLE = r"""
---
# a comment
id: my pack   # another
version: 1
defaults:
  environment: {image: python:3.12-slim, "ratio": 0.5}
  empty:
  flags: [true, No, ~, "a, b", 'it''s',
          []]
steps:
- name: a#b
  run: "printf \"x\\n\"\n\u00e9"
-   - nested
literal: |
  one # kept

    two
folded: >-
  one
  two

  three
"""


def written(value, dice, indent=0):
    """One of the many ways to write the value, as what follows a key or a dash."""
    if not value or not isinstance(value, dict | list) or dice.random() < 0.3:
        return " " + json.dumps(value, ensure_ascii=False) + dice.choice(("", "  # note", "\n"))
    inner = indent + dice.randint(1, 4)
    pairs = (
        [(json.dumps(key) + ":", value[key]) for key in value]
        if isinstance(value, dict)
        else [("-", each) for each in value]
    )
    return "".join(f"\n{' ' * inner}{start}{written(each, dice, inner)}" for start, each in pairs)


def invented(dice, depth=0):
    kind = dice.randrange(4 if depth < 3 else 2)
    text = "".join(dice.choices("ab #:-[]{},'\"\\\n\t&*é", k=dice.randrange(6)))
    if kind < 2:
        return text if kind else dice.choice((None, True, False, 0, -12, 1.5))
    items = [invented(dice, depth + 1) for _ in range(dice.randrange(4))]
    return items if kind == 2 else {f"{text}{at}": each for at, each in enumerate(items)}


class YamlTest(unittest.TestCase):
    def test_the_plain_part_of_yaml_is_read(self):
        defaults = {"environment": {"image": "python:3.12-slim", "ratio": 0.5}, "empty": None}
        expected = {
            "id": "my pack",
            "version": 1,
            "defaults": defaults | {"flags": [True, False, None, "a, b", "it's", []]},
            "steps": [{"name": "a#b", "run": 'printf "x\\n"\né'}, ["nested"]],
            "literal": "one # kept\n\n  two\n",
            "folded": "one two\nthree",
        }
        self.assertEqual(parse(SAMPLE, "f"), expected)

    def test_the_rest_is_refused_by_line(self):
        cases = {
            "b: &x 1": "anchor",
            "b: *x": "alias",
            "b: !!python/object x": "tag",
            "a: 2": "twice",
            "\tb: 2": "tab",
            "\xa0b: 2": "odd space",
            "  b: 2": "indented",
            "---": "second document",
            "b: [1, 2": "never closed",
            'b: "x': "not closed",
            'b: "\\q"': "no escape",
            "b: 'x' y": "more follows",
            "b: x: y": "more follows",
            "b:2": "space after the colon",
            "b: 010": "quotes",
            "b: 1:30": "quotes",
            "b: 2031-01-02": "quotes",
            "on: 1": "would not be text",
            "b: \0": "control character",
            "b: " + "[" * 5000: "nested",
        }
        for line, problem in cases.items():
            with self.assertRaisesRegex(InputError, f"^f:2: .*{problem}", msg=line):
                parse(f"a: 1\n{line}\n", "f")

    def test_whatever_is_written_is_read_back(self):
        dice = random.Random(3)
        for _ in range(500):
            value = invented(dice)
            self.assertEqual(parse(text := written(value, dice), "f"), value, text)

    def test_damage_gives_a_value_or_a_message_with_a_line(self):
        dice = random.Random(5)
        for _ in range(1000):
            at = dice.randrange(len(SAMPLE))
            try:
                parse(SAMPLE[:at] + dice.choice(" \n:-[]{}\"'#|>\\") + SAMPLE[at + dice.choice((0, 1, 999)) :], "f")
            except InputError as error:
                self.assertRegex(str(error), r"^f:\d+: ")
