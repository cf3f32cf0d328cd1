# Each case's stdout is the report that the command wrote.
report() {
    rm -f r.xml
    record "$1" "$2 >/dev/null 2>&1; cat r.xml"
}

pip_install pytest pytest-xdist pytest-rerunfailures
echo '{"private": true}' >package.json
# mocha-junit-reporter does not work with mocha 12.
npm_install jest jest-junit vitest mocha@11 mocha-junit-reporter
conda_install go-nocgo
need gotestsum gotestsum gotestsum
version 'pytest --version; npm ls | grep -o "[a-z-]*@[0-9].*"; node --version; go version'

echo 'def test_good(): ...' >test_good.py
cat >test_mixed.py <<'END'
import pytest

def test_sum():
    assert 1 + 2 == 4

@pytest.mark.skip
def test_later(): ...

@pytest.mark.xfail
def test_known_bug():
    assert 0
END
cat >test_untidy.py <<'END'
import pytest

@pytest.fixture
def untidy():
    yield
    raise OSError("cannot tidy up")

def test_fails_twice(untidy):
    assert 0
END
cat >test_subtests.py <<'END'
def test_parts(subtests):
    for n in range(4):
        with subtests.test(n=n):
            assert n < 2
END
cat >test_large.py <<'END'
import pytest

@pytest.mark.parametrize("n", range(40))
def test_small(n):
    assert n % 20 != 7
END
printf 'def test_stops():\n    raise KeyboardInterrupt\n' >test_stop.py
printf 'import pytest\ndef test_leaves():\n    pytest.exit("enough")\n' >test_exit.py
printf 'import pytest\npytest.importorskip("absent")\n' >test_optional.py
echo 'import absent' >test_broken.py
run='pytest --tb=line --junitxml=r.xml'
report pytest "$run test_good.py test_mixed.py"
report pytest-large "$run -n 2 test_large.py"
report pytest-reruns "$run --reruns 2 -k 'good or sum' test_good.py test_mixed.py"
report pytest-teardown "$run test_good.py test_untidy.py"
report pytest-subtests "$run test_good.py test_subtests.py"
report pytest-exitfirst "$run -x test_good.py test_mixed.py"
report pytest-interrupted "$run test_good.py test_stop.py test_mixed.py"
report pytest-exit "$run test_good.py test_exit.py test_mixed.py"
report pytest-unloadable "$run --continue-on-collection-errors test_good.py test_broken.py"
report pytest-skipped-file "$run test_good.py test_optional.py"
report pytest-none "$run -k absent test_good.py"

# These files suit jest, vitest and mocha alike.
cat >mixed.test.js <<'END'
Error.stackTraceLimit = 1;
describe('cart', () => {
  it('twin', () => {});
  it('twin', () => {});
  it('twin', () => { throw new Error('no pears'); });
  it.skip('later', () => {});
});
END
cat >hook.test.js <<'END'
describe('database', () => {
  (globalThis.beforeAll || before)(() => { throw new Error('no database'); });
  it('one', () => {});
  it('two', () => {});
});
END
echo "it('good', () => {});" >good.test.js
echo "it('lost', () => {" >broken.test.js
export JEST_JUNIT_OUTPUT_FILE=r.xml
run='jest --reporters=jest-junit -i'
report jest "$run mixed"
report jest-colour "FORCE_COLOR=1 $run mixed"
report jest-unloadable "$run good broken"
report jest-unloadable-reported "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true $run good broken"
run='vitest run --globals --reporter=junit --outputFile=r.xml'
report vitest "$run mixed"
report vitest-unloadable "$run good broken"
report vitest-hook "$run good hook"
report vitest-bail "$run --bail=1 -t twin mixed"
run='mocha -R mocha-junit-reporter -O mochaFile=r.xml'
report mocha "$run mixed.test.js"
report mocha-hook "$run good.test.js hook.test.js"
report mocha-unloadable "$run good.test.js broken.test.js"
report mocha-unloadable-parallel "$run --parallel --jobs 2 good.test.js broken.test.js"
report mocha-xunit 'mocha -R xunit -O output=r.xml mixed.test.js'
for name in good mixed; do
    { echo "const { describe, it } = require('node:test');" && cat $name.test.js; } >$name.js
done
run='node --test --test-reporter=junit --test-reporter-destination=r.xml'
report node "$run mixed.js"
report node-unloadable "$run good.js broken.test.js"

export CGO_ENABLED=0 GOTOOLCHAIN=local GOFLAGS=-trimpath
printf 'module shop\n\ngo 1.19\n' >go.mod
sample() {
    mkdir "$1"
    printf 'package %s\n\nimport "testing"\n\n%s\n' "$1" "$2" >"$1/$1_test.go"
}
sample good 'func TestGood(t *testing.T) {}'
sample bad 'func TestBad(t *testing.T) { t.Fail() }'
sample parts 'func TestParts(t *testing.T) {
	t.Run("good", func(t *testing.T) {})
	t.Run("bad", func(t *testing.T) { t.Fail() })
}'
sample broken 'func TestLost(t *testing.T) { absent() }'
sample panics 'func TestPanics(t *testing.T) { panic("no database") }'
run='gotestsum --junitfile r.xml'
report gotestsum "$run ./good ./bad"
report gotestsum-reruns "$run --rerun-fails=2 --packages './good ./bad'"
report gotestsum-subtests "$run ./parts"
report gotestsum-unbuildable "$run ./good ./broken"
# Before Go 1.24, build errors were not part of the JSON that gotestsum reads.
report gotestsum-unbuildable-old "GODEBUG=gotestjsonbuildtext=1 $run ./good ./broken"
report gotestsum-panic "$run ./good ./panics"
