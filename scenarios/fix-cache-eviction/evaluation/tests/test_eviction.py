import unittest

from cache import Cache


class EvictionTest(unittest.TestCase):
    def setUp(self):
        self.now = 0
        self.cache = Cache(size=2, seconds=10, clock=lambda: self.now)
        self.cache.put("a", 1)
        self.now = 4
        self.cache.put("b", 2)

    def held(self):
        return {key: self.cache.get(key) for key in "abc" if self.cache.get(key) is not None}

    def test_an_entry_expires_on_the_dot(self):
        self.now = 10
        self.assertEqual(self.held(), {"b": 2})

    def test_reading_does_not_extend_a_life(self):
        self.now = 9
        self.assertEqual(self.cache.get("a"), 1)
        self.now = 11
        self.assertEqual(self.held(), {"b": 2})

    def test_writing_starts_a_new_life(self):
        self.cache.put("a", 5)
        self.now = 13
        self.assertEqual(self.held(), {"a": 5, "b": 2})

    def test_reading_counts_as_use(self):
        self.cache.get("a")
        self.cache.put("c", 3)
        self.assertEqual(self.held(), {"a": 1, "c": 3})

    def test_writing_counts_as_use(self):
        self.cache.put("a", 5)
        self.cache.put("c", 3)
        self.assertEqual(self.held(), {"a": 5, "c": 3})

    def test_replacing_a_value_evicts_nothing(self):
        self.cache.put("b", 6)
        self.assertEqual(self.held(), {"a": 1, "b": 6})

    def test_an_expired_entry_goes_before_a_live_one(self):
        self.cache.get("a")
        self.now = 10
        self.cache.put("c", 3)
        self.assertEqual(self.held(), {"b": 2, "c": 3})
