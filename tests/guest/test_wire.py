import collections
import datetime
import enum
import math
import os
import random
import socket
import struct
import unittest
from decimal import Decimal
from fractions import Fraction

from bench.guest import wire

ROUNDS = int(os.environ.get("BENCH_FUZZ_ROUNDS", 4000))


def scalar(rng):
    zone = rng.choice([None, datetime.UTC, datetime.timezone(datetime.timedelta(minutes=rng.randint(-900, 900)), "Z")])
    moment = datetime.datetime.min + datetime.timedelta(days=rng.randint(9, 3_000_000), seconds=rng.random() * 86400)
    moment = moment.replace(tzinfo=zone, fold=rng.randint(0, 1))
    number = rng.choice([1, -1]) * (1 << rng.choice([0, 7, 8, 63, 64, 200])) + rng.randint(-1, 1)
    text = "".join(chr(rng.choice([0, 65, 0xE9, 0xD800, 0x1F600])) for _ in range(rng.randint(0, 5)))
    return rng.choice(
        [
            *(None, True, False, number, rng.random(), -0.0, math.inf, complex(number, -0.0), text, rng.randbytes(3)),
            *(moment, moment.date(), moment.timetz(), datetime.timedelta(seconds=rng.uniform(-1e9, 1e9))),
            *(Decimal(number) / 1000, Fraction(number, 7), range(number, 5, -3)),
        ]
    )


def key(rng, depth):
    if depth and rng.random() < 0.3:
        return rng.choice([tuple, frozenset])(key(rng, depth - 1) for _ in range(rng.randint(0, 3)))
    return scalar(rng)


def value(rng, depth=3):
    size = range(rng.randint(0, 4))
    match rng.randint(0, 4) if depth else 0:
        case 1:
            return [value(rng, depth - 1) for _ in size]
        case 2:
            return tuple(value(rng, depth - 1) for _ in size)
        case 3:
            return {key(rng, 1): value(rng, depth - 1) for _ in size}
        case 4:
            return {key(rng, 1) for _ in size}
    return key(rng, depth)


def spelled(value):
    """Tells apart what == does not: 1 and True, 0.0 and -0.0, a set and a frozenset."""
    if type(value) in (set, frozenset):
        return f"{type(value).__name__}{sorted(map(spelled, value))}"
    if type(value) in (list, tuple, dict):
        return f"{type(value).__name__}{[spelled(item) for item in (value.items() if type(value) is dict else value)]}"
    return repr(value)


def head(tag, count):
    return struct.pack(">cI", tag, count)


def fields(*items):
    return head(b"v", len(items)) + b"".join(map(wire.encode, items))


class RoundTripTest(unittest.TestCase):
    def test_plain_data_keeps_its_value_and_its_types(self):
        rng = random.Random(1)
        for _ in range(ROUNDS // 10):
            sent = value(rng)
            self.assertEqual(spelled(wire.decode(wire.encode(sent))), spelled(sent))

    def test_nan_crosses(self):
        self.assertTrue(math.isnan(wire.decode(wire.encode(math.nan))))

    def test_a_subclass_arrives_as_its_base_value_whatever_it_redefines(self):
        class Liar(list):
            __eq__ = lambda self, other: True  # noqa: E731
            __iter__ = lambda self: iter("lies")  # noqa: E731

        point = collections.namedtuple("Point", "x y")
        level = enum.IntEnum("Level", "LOW")
        sent = [Liar([1]), collections.Counter("aa"), point(1, 2), level.LOW]
        self.assertEqual(spelled(wire.decode(wire.encode(sent))), spelled([[1], {"a": 2}, (1, 2), 1]))

    def test_an_ordered_dict_keeps_its_order(self):
        sent = collections.OrderedDict(a=1, b=2)
        sent.move_to_end("a")
        self.assertEqual(list(wire.decode(wire.encode(sent))), ["b", "a"])

    def test_a_time_zone_with_rules_crosses_as_its_offset(self):
        class Zone(datetime.tzinfo):
            def utcoffset(self, moment):
                return datetime.timedelta(hours=2)

        sent = datetime.datetime(2020, 1, 1, tzinfo=Zone())
        self.assertEqual(wire.decode(wire.encode(sent)).isoformat(), "2020-01-01T00:00:00+02:00")

    def test_an_object_is_not_plain(self):
        with self.assertRaisesRegex(wire.NotPlain, "type object"):
            wire.encode([object()])

    def test_cycles_and_bombs_are_refused_when_sent(self):
        cycle = []
        cycle.append(cycle)
        bomb = [None] * 2000
        for sent in (cycle, [bomb] * 2000, bytes(wire.MAX_BYTES), [bytes(1 << 20)] * 1000):
            with self.assertRaises(wire.WireError):
                wire.encode(sent)


class HostileBytesTest(unittest.TestCase):
    def test_each_kind_of_malformed_message_is_named(self):
        colliding = [n * (2**61 - 1) for n in range(100)]
        cases = [
            ("malformed", b""),
            ("malformed", b"i\0\0"),
            ("bytes after the end", b"NN"),
            ("unknown tag", head(b"?", 0)),
            ("cut short", head(b"l", 0xFFFFFFFF)),
            ("cut short", head(b"s", 5) + b"abc"),
            ("UnicodeDecodeError", head(b"s", 1) + b"\xff"),
            ("levels deep", head(b"l", 1) * 100_000 + b"N"),
            ("values", head(b"l", wire.MAX_VALUES + 1) + b"N" * (wire.MAX_VALUES + 1)),
            ("unhashable", head(b"e", 1) + head(b"l", 0)),
            ("key without a value", head(b"d", 1) + b"N"),
            ("one hash", b"e" + wire.encode(colliding)[1:]),
            ("only plain data", head(b"o", 0)),
            ("no such kind", fields("system", "true")),
            ("no such kind", fields("bytearray", 1 << 40)),
            ("no such kind", fields("Fraction", "1e999999999")),
            ("bits", fields("Fraction", 1 << 100_000, 3)),
            ("ZeroDivisionError", fields("Fraction", 1, 0)),
            ("month", fields("date", 2020, 13, 1)),
        ]
        for problem, data in cases:
            with self.subTest(problem, data=data[:20]), self.assertRaisesRegex(wire.WireError, problem):
                wire.decode(data)

    def test_a_damaged_message_gives_plain_data_or_a_wire_error(self):
        rng = random.Random(2)
        samples = [wire.encode(value(rng)) for _ in range(200)]
        outcomes = collections.Counter()
        for _ in range(ROUNDS):
            data = bytearray(rng.choice(samples))
            for _ in range(rng.randint(1, 3)):
                at, other = rng.randint(0, len(data)), rng.choice(samples)
                piece = rng.choice([rng.randbytes(1), bytes([rng.choice(b"NTFifcIsbltezdvo")]), other[at:], b""])
                data[at : at + rng.choice([0, 1, 1, 1, 5])] = piece
            try:
                decoded = wire.decode(bytes(data))
            except wire.WireError:
                outcomes["refused"] += 1
            else:
                wire.encode(decoded)  # which takes nothing but plain data
                outcomes["plain"] += 1
        self.assertGreater(min(outcomes["refused"], outcomes["plain"]), ROUNDS // 50)

    def test_a_huge_message_is_refused_before_it_is_read(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            theirs.sendall(struct.pack(">I", wire.MAX_BYTES + 1))
            theirs.close()
            with self.assertRaisesRegex(wire.WireError, "larger than"):
                wire.receive(ours)
