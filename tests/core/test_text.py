import gzip
import json
import random
from unittest import mock

from bench.core import text
from bench.core.errors import InputError
from tests.support import TempCase


class ReadingTest(TempCase):
    def file(self, data):
        path = self.tmp / "données 1"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def test_text_is_the_same_however_it_was_saved(self):
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
            for end in ("\n", "\r\n", "\r"):
                for pack in (bytes, gzip.compress):
                    with self.subTest(encoding=encoding, end=end, pack=pack):
                        path = self.file(pack(f"café{end}日本{end}".encode(encoding)))
                        self.assertEqual(text.read_text(path), "café\n日本\n")

    def test_a_carriage_return_inside_a_line_is_kept(self):
        self.assertEqual(text.decode(b"a\rb\r\n", "x"), "a\rb\n")

    def test_another_encoding_is_refused_by_line(self):
        with self.assertRaisesRegex(InputError, ":2: not UTF-8"):
            text.read_text(self.file("one\ncafé\n".encode("latin-1")))

    def test_what_is_not_text_comes_with_the_way_to_convert_it(self):
        cases = {
            b"PAR1\x15\x04": "Parquet.*to_json",
            b"\x28\xb5\x2f\xfd\x00": "zstd -d",
            b"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
            gzip.compress(b"x" * 100)[:-9]: "incomplete gzip",
        }
        for data, message in cases.items():
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                text.read_text(self.file(data))

    def test_size_is_limited_after_unpacking_too(self):
        for data in (b"x" * 5000, gzip.compress(b"x" * 5000)):
            with mock.patch.object(text, "MAX_BYTES", 1000), self.assertRaisesRegex(InputError, "larger than"):
                text.read_text(self.file(data))

    def test_nesting_is_limited(self):
        self.assertIsInstance(text.read_json(self.file("[" * 100 + "]" * 100)), list)
        for depth in (101, 100_000):
            for reader, start in ((text.read_json, ""), (text.read_toml, "a = ")):
                with self.subTest(depth=depth, reader=reader), self.assertRaisesRegex(InputError, "100 levels"):
                    reader(self.file(start + "[" * depth + "]" * depth))

    def test_json_lines_keep_their_numbers_past_blank_lines_and_odd_separators(self):
        path = self.file('{"a": "x\u2028y"}\r\n \r\n\ufeff[2]')
        self.assertEqual(list(text.read_jsonl(path)), [(1, {"a": "x\u2028y"}), (3, [2])])

    def test_rows_are_the_same_in_every_shape(self):
        rows = [{"id": "a", "tests": [1]}, {"id": "b", "tests": []}]
        keyed = {row["id"]: {"tests": row["tests"]} for row in rows}
        shapes = [json.dumps(whole, indent=indent) for whole in (rows, keyed) for indent in (None, 0, 2)]
        shapes += ["\n\n".join(map(json.dumps, rows)), json.dumps(keyed).replace("}, ", "}\n, ")]
        for shape in shapes:
            self.assertEqual([row for _, row in text.read_rows(self.file(shape))], rows, shape)
        for indent in (None, 2):
            self.assertEqual(
                [row for _, row in text.read_rows(self.file(json.dumps(rows[0], indent=indent)))], rows[:1]
            )

    def test_broken_json_and_toml_are_named_by_line(self):
        with self.assertRaisesRegex(InputError, ":3: not valid JSON"):
            list(text.read_jsonl(self.file('1\n\n{"a": \n')))
        with self.assertRaisesRegex(InputError, "not valid TOML.*line 2"):
            text.read_toml(self.file("a = 1\nb = \n"))

    def test_damaged_files_raise_only_one_line_input_errors(self):
        rng = random.Random(1)
        line = json.dumps({"a": ["é", 1.5, {"b": None}]})
        seeds = [line.encode(), line.encode("utf-16"), gzip.compress(line.encode(), mtime=0), b'[t]\na = ["x", 1]\n']
        for _ in range(200):
            data = bytearray(rng.choice(seeds))
            data[rng.randrange(len(data))] = rng.randrange(256)
            path = self.file(bytes(data[: rng.randrange(len(data) * 2)]))
            for reader in (text.read_json, text.read_toml, lambda path: list(text.read_jsonl(path))):
                try:
                    reader(path)
                except InputError as error:
                    self.assertNotIn("\n", str(error))


class ShowingTest(TempCase):
    def test_clipping_keeps_both_ends(self):
        self.assertEqual(text.clip("abcdefghij", 4), "ab\n[... 6 characters left out ...]\nij")

    def test_control_characters_cannot_steer_a_terminal(self):
        self.assertEqual(text.printable("é\x1b[2J\r\u202e\n"), "é\\x1b[2J\\r\\u202e\n")
