import unittest

from prices import parse


class Parse(unittest.TestCase):
    def test_cents(self):
        self.assertEqual(parse("$12.34"), 1234)

    def test_thousands(self):
        self.assertEqual(parse("$1,299.50"), 129950)

    def test_whole_dollars(self):
        self.assertEqual(parse("$5"), 500)
