import json
import random
import subprocess
import sys
import unittest
from datetime import date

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
DUMPED = r"""plain: one two
  - three

  four
single: 'it''s:
  one

  two '
double: "caf\xE9\
  \ au\Nlait"
first: &id001
- a
- 1.0e-07
- 2031-01-02
again: *id001
? long
  key
: 0o7: 09
1: !!binary |
  aGk=
tuple: !!python/tuple
- x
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


def invented(dice, depth=0, letters=6):
    kind = dice.randrange(4 if depth < 3 else 2)
    text = "".join(dice.choices("ab #:-[]{},'\"\\\n\t&*é", k=dice.randrange(letters)))
    if kind < 2:
        return text if kind else dice.choice((None, True, False, 0, -12, 1.5))
    items = [invented(dice, depth + 1, letters) for _ in range(dice.randrange(4))]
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

    def test_what_pyyaml_writes_is_read(self):
        shared = ["a", 1e-07, date(2031, 1, 2)]
        expected = {"plain": "one two - three\nfour", "single": "it's: one\ntwo ", "double": "caf\xe9 au\x85lait"}
        expected |= {"first": shared, "again": shared, "long key": {"0o7": "09"}, 1: b"hi", "tuple": ["x"]}
        self.assertEqual(parse(DUMPED, "f"), expected)
        self.assertEqual(parse("text\n...\n", "f"), "text")

    def test_a_maps_own_keys_win_over_merged_ones(self):
        self.assertEqual(parse("a: &a {x: 1, y: 1}\nb:\n  y: 2\n  <<: *a\n", "f")["b"], {"x": 1, "y": 2})

    def test_random_documents_from_pyyaml_are_read_back(self):
        script = "import json, sys, yaml; print(json.dumps([yaml.dump([v, v]) for v in json.load(sys.stdin)]))"
        dice = random.Random(7)
        values = [invented(dice, letters=dice.choice((6, 200))) for _ in range(200)]
        done = subprocess.run([sys.executable, "-c", script], input=json.dumps(values), capture_output=True, text=True)
        if "No module named" in done.stderr:
            self.skipTest("not installed: PyYAML")
        for value, text in zip(values, json.loads(done.stdout), strict=True):
            self.assertEqual(parse(text, "f"), [value, value], text)

    def test_the_rest_is_refused_by_line(self):
        cases = {
            "b: *x": "alias",
            "b: &x [*x]": "alias",
            "b: !!set x": "does not fit",
            "b: {[1]: 2}": "cannot be a key",
            "b: [&a [" + "x," * 999 + "], &b [" + "*a," * 99 + "], [" + "*b," * 9 + "]]": "aliases stand for over",
            "b: [&a " + "[" * 60 + "]" * 60 + ", " + "[" * 60 + "*a" + "]" * 61: "nested",
            "b: " + "&a " * 5000: "nested",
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
            "b: 2031-1-2t3:04:05": "quotes",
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
            text = dice.choice((SAMPLE, DUMPED))
            at = dice.randrange(len(text))
            try:
                parse(text[:at] + dice.choice(" \n:-[]{}\"'#|>\\&*!?") + text[at + dice.choice((0, 1, 999)) :], "f")
            except InputError as error:
                self.assertRegex(str(error), r"^f:\d+: ")
