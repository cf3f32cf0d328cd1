cat >test_good.py <<'END'
import unittest

class Good(unittest.TestCase):
    def test_adds(self):
        self.assertEqual(1 + 1, 2)
END
cat >test_mixed.py <<'END'
import unittest

class Cart(unittest.TestCase):
    def test_sum(self):
        """The total is the sum."""
        self.assertEqual(1 + 2, 4)

    def test_price(self):
        {}["pear"]

    @unittest.skip("later")
    def test_later(self): ...

    @unittest.expectedFailure
    def test_known_bug(self):
        self.fail()

    @unittest.expectedFailure
    def test_mended_bug(self): ...
END
cat >test_large.py <<'END'
import unittest

class Large(unittest.TestCase): ...

for n in range(60):
    setattr(Large, f"test_{n}", lambda self, n=n: self.assertTrue(n % 20 != 7, f"{n} is unlucky"))
END
cat >test_subtests.py <<'END'
import unittest

class Parts(unittest.TestCase):
    def test_parts(self):
        for n in range(5):
            with self.subTest(n=n):
                self.assertLess(n, 2)
END
cat >test_class.py <<'END'
import unittest

class Database(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError("no database")

    def test_one(self): ...

    def test_two(self): ...
END
cat >test_skipped.py <<'END'
import unittest

@unittest.skip("later")
class Later(unittest.TestCase):
    def test_one(self): ...

    def test_two(self): ...
END
cat >test_stop.py <<'END'
import unittest

class Stop(unittest.TestCase):
    def test_stops(self):
        raise KeyboardInterrupt
END
echo 'import absent' >test_broken.py
mkdir empty

# Colour came with Python 3.14, and the names of tests changed their form in 3.11.
conda_install python=3.14
[ -d "$installed/old" ] || micromamba create -q -y -p "$installed/old" -c conda-forge python=3.9
PATH=$PATH:$installed/old/bin

version 'python --version; python3.9 --version'
record passing 'python -m unittest test_good'
record default 'python -m unittest test_good test_mixed'
record colour 'FORCE_COLOR=1 python -m unittest -v test_good test_mixed'
record old 'python3.9 -m unittest test_good test_mixed'
record large 'python -m unittest -v test_large'
record subtests 'python -m unittest test_good test_subtests'
record class-setup 'python -m unittest test_good test_class'
record skipped 'python -m unittest test_skipped'
record unloadable 'python -m unittest test_good test_broken'
record none 'python -m unittest discover empty'
record none-old 'python3.9 -m unittest discover empty'
record interrupted 'python -m unittest test_good test_stop 2>&1 | tail -n 4'
record twice 'python -m unittest test_good && python -m unittest test_mixed'
