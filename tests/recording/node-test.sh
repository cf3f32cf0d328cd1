conda_install nodejs=24
[ -d "$installed/old" ] || micromamba create -q -y -p "$installed/old" -c conda-forge nodejs=20
ln -s "$installed/old/bin/node" node20

sample() {
    { echo "const { describe, test } = require('node:test');" && cat; } >"$1.js"
}
sample good <<'END'
test('adds', () => {});
test('joins', () => {});
END
sample mixed <<'END'
Error.stackTraceLimit = 1;
describe('cart', () => {
  test('sum', () => require('assert').strictEqual(1 + 2, 4));
  test('price', () => { throw new Error('no pears'); });
  test('empty', () => {});
  test.skip('later', () => {});
  test.todo('known bug', () => { throw new Error('known'); });
});
END
sample large <<'END'
Error.stackTraceLimit = 1;
for (let n = 0; n < 40; n++)
  test(`small ${n}`, () => { if (n % 15 === 7) throw new Error(`${n} is unlucky`); });
END
echo "test.skip('one', () => {}); test.skip('two', () => {});" | sample skipped
echo "require('./absent'); test('lost', () => {});" | sample broken
echo "test('waits', (t, done) => { setTimeout(done, 20000); });" | sample slow
mkdir empty

version 'node --version; ./node20 --version'
for reporter in spec tap; do
    run="node --test --test-reporter=$reporter"
    record $reporter-passing "$run good.js"
    record $reporter "$run good.js mixed.js"
    record $reporter-large "$run large.js"
    record $reporter-skipped "$run skipped.js"
    record $reporter-unloadable "$run good.js broken.js"
    record $reporter-none "cd empty && $run"
    record $reporter-interrupted "timeout -s INT 3 $run good.js slow.js"
    record $reporter-old "./node20 --test --test-reporter=$reporter good.js mixed.js broken.js"
done
record spec-colour 'FORCE_COLOR=1 node --test good.js mixed.js'
