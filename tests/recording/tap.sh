echo '{"private": true}' >package.json
npm_install tape bats
PATH=$PWD/node_modules/bats/bin:$PATH

sample() {
    { echo 'use Test::More;' && cat; } >"$1.t"
}
echo 'plan tests => 2; pass "adds"; pass "joins";' | sample good
sample mixed <<'END'
pass "adds";
is 1 + 2, 4, "sum";
SKIP: { skip "later", 1 }
TODO: { local $TODO = "known"; fail "known bug" }
subtest cart => sub { pass "empty"; pass "full"; is "apple", "pear", "price" };
done_testing;
END
echo 'ok $_ % 20 != 7, "small $_" or diag "$_ is unlucky" for 0 .. 59; done_testing;' | sample large
echo 'plan tests => 3; pass "adds"; exit 0;' | sample short
echo 'plan tests => 3; pass "adds"; BAIL_OUT "no database";' | sample bail
echo 'plan skip_all => "later";' | sample skipped
echo 'use Absent; pass;' | sample broken
cat >tape.js <<'END'
const test = require('tape');
Error.stackTraceLimit = 4;
test('cart', (t) => {
  t.equal(1 + 1, 2, 'adds');
  t.equal(1 + 2, 4, 'sum');
  t.skip('later');
  t.end();
});
END
cat >dies.js <<'END'
require('tape')('cart', (t) => { t.pass('adds'); process.kill(process.pid, 'SIGINT'); });
END
cat >cart.bats <<'END'
@test "adds" { true; }
@test "sum" { [ 3 = 4 ]; }
@test "later" { skip; }
END

version 'perl -MTest::More -E "say qq(Test::More \$Test::More::VERSION)"; bats --version; grep -m1 \"version\" node_modules/tape/package.json'
record passing 'perl good.t'
record default 'perl mixed.t'
record large 'perl large.t 2>&1'
record short 'perl short.t'
record bail 'perl bail.t'
record skipped 'perl skipped.t'
record unloadable 'perl broken.t'
record twice 'perl good.t; perl mixed.t; perl good.t'
record colour 'prove -v --color good.t mixed.t'
record prove 'prove good.t mixed.t'
record tape 'node tape.js'
record interrupted 'node dies.js; true'
record bats 'bats cart.bats'
