import unittest

from words import count


class Count(unittest.TestCase):
    def test_case_is_ignored(self):
        self.assertEqual(count("The cat, the hat"), {"the": 2, "cat": 1, "hat": 1})

    def test_no_words(self):
        self.assertEqual(count("1 + 2"), {})
