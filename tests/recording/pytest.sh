pip_install pytest pytest-xdist pytest-rerunfailures tox

cat >test_good.py <<'END'
def test_adds():
    assert 1 + 1 == 2

def test_joins():
    assert "a" + "b" == "ab"
END
cat >test_mixed.py <<'END'
import pytest

def test_sum():
    assert sum([1, 2]) == 4

class TestCart:
    @pytest.mark.parametrize("name", ["pear", "a - b"])
    def test_price(self, name):
        assert {"pear": 3}[name] == 3

@pytest.mark.skip(reason="later")
def test_later(): ...

@pytest.mark.xfail
def test_known_bug():
    assert 0

@pytest.mark.xfail
def test_mended_bug(): ...
END
cat >test_large.py <<'END'
import pytest

@pytest.mark.parametrize("n", range(60))
def test_small(n):
    assert n % 20 != 7, f"{n} is unlucky"
END
cat >test_fixtures.py <<'END'
import pytest

@pytest.fixture
def untidy():
    yield
    raise OSError("cannot tidy up")

@pytest.fixture
def absent():
    raise OSError("no database")

def test_fails_twice(untidy):
    assert 0

def test_passes_untidily(untidy): ...

def test_never_starts(absent): ...

def test_good(): ...
END
cat >test_subtests.py <<'END'
import unittest

def test_fixture(subtests):
    for n in range(4):
        with subtests.test(n=n):
            assert n < 2

def test_good(subtests):
    with subtests.test("only"):
        pass

class TestOld(unittest.TestCase):
    def test_method(self):
        for n in range(4):
            with self.subTest(n=n):
                self.assertLess(n, 2)
END
cat >test_skipped.py <<'END'
import pytest

pytestmark = pytest.mark.skip

def test_one(): ...

def test_two(): ...
END
cat >test_nested.py <<'END'
import subprocess, sys

def test_runs_pytest():
    subprocess.run([sys.executable, "-m", "pytest", *INNER, "test_mixed.py"])
    assert 0

INNER = ["--tb=line"]

def test_runs_pytest_quietly():
    subprocess.run([sys.executable, "-m", "pytest", "-q", *INNER, "test_mixed.py"])
    assert 0

def test_runs_unittest():
    subprocess.run([sys.executable, "-m", "unittest", "test_subtests"])
    assert 0

def test_passes_aloud():
    subprocess.run([sys.executable, "-m", "pytest", "test_good.py"])
END
printf 'def test_stops():\n    raise KeyboardInterrupt\n' >test_stop.py
printf 'import pytest\ndef test_leaves():\n    pytest.exit("enough", 0)\n' >test_exit.py
printf 'import os\ndef test_dies():\n    os._exit(0)\n' >test_dies.py
echo 'import absent' >test_broken.py
mkdir empty
cat >tox.ini <<'END'
[tox]
env_list = one, two
no_package = true
[testenv]
allowlist_externals = pytest
commands = pytest -q test_good.py
END

version 'pytest --version'
record passing 'pytest test_good.py'
record default 'pytest test_good.py test_mixed.py'
record colour 'pytest --color=yes test_good.py test_mixed.py'
record quiet 'pytest -q test_good.py test_mixed.py'
record very-quiet 'pytest -qq test_good.py test_mixed.py'
record all-reasons 'pytest -q -rA test_good.py test_mixed.py'
record no-reasons 'pytest -q -rs test_good.py test_mixed.py'
record no-tracebacks 'pytest -q --tb=no test_good.py test_mixed.py'
record large 'pytest -v test_large.py'
record xdist 'pytest -v -n 2 test_good.py test_mixed.py'
record xdist-exitfirst 'pytest -q -n 2 -x --tb=line test_large.py'
# Wide, so that the project's path is not cut short before it is scrubbed.
record xdist-unloadable 'COLUMNS=160 pytest -q -n 2 test_good.py test_broken.py'
record reruns 'pytest -q --reruns 2 test_good.py test_mixed.py'
record subtests 'pytest --tb=short test_subtests.py'
record subtests-quiet 'pytest -q --tb=short test_subtests.py'
record fixtures 'pytest --tb=short test_fixtures.py'
record exitfirst 'pytest -q -x test_good.py test_mixed.py'
record unloadable 'pytest test_good.py test_broken.py'
record unloadable-continued 'pytest -q --continue-on-collection-errors test_good.py test_broken.py'
record none 'pytest empty'
record none-quiet 'pytest -q empty'
record deselected 'pytest -k adds test_good.py'
record all-deselected 'pytest -q -k absent test_good.py'
record skipped 'pytest -q test_skipped.py'
record interrupted 'pytest test_good.py test_stop.py test_mixed.py'
record exit 'pytest -q test_good.py test_exit.py test_mixed.py'
record died 'pytest test_good.py test_dies.py'
record second-died 'pytest test_good.py && pytest test_dies.py'
record collect-only 'pytest -q --collect-only test_good.py'
record twice 'pytest -q test_good.py && pytest test_mixed.py'
record twice-failing 'pytest -q test_mixed.py; pytest -q test_mixed.py; pytest test_good.py'
record nested 'pytest --tb=short test_nested.py'
record nested-quiet 'pytest -q --tb=short test_nested.py'
record nested-uncaptured 'pytest -s -k aloud test_nested.py'
record tox 'tox'
