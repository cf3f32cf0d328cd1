echo '{"private": true, "type": "module"}' >package.json
echo "packages: ['packages/*']" >pnpm-workspace.yaml
npm_install vitest pnpm@10

cat >good.test.js <<'END'
import { expect, test } from 'vitest';
test('adds', () => expect(1 + 1).toBe(2));
test('joins', () => expect('a' + 'b').toBe('ab'));
END
cat >mixed.test.js <<'END'
import { describe, expect, test } from 'vitest';
describe('cart', () => {
  test('sum', () => expect(1 + 2).toBe(4));
  test('price', () => { throw new Error('no pears'); });
  test('empty', () => {});
  test.skip('later', () => {});
  test.todo('discounts');
  test.fails('known bug', () => expect(0).toBe(1));
});
END
cat >large.test.js <<'END'
import { test } from 'vitest';
for (let n = 0; n < 60; n++)
  test(`small ${n}`, () => { if (n % 20 === 7) throw new Error(`${n} is unlucky`); });
END
sample() {
    printf "import { test } from 'vitest';\n%s\n" "$2" >"$1.test.js"
}
sample skipped "test.skip('one', () => {}); test.skip('two', () => {});"
sample broken "import './absent.js'; test('lost', () => {});"
sample slow "test('waits', () => new Promise(() => {}), 60000);"
sample stray "test('strays', () => { Promise.reject(new Error('nobody waits')); });"
for name in one two; do
    mkdir -p packages/$name
    echo "{\"name\": \"$name\", \"scripts\": {\"test\": \"vitest run\"}}" >packages/$name/package.json
    sample packages/$name/own "test('$name', () => {});"
done

export NO_COLOR=1
version 'vitest --version'
record passing 'vitest run good'
record default 'vitest run good mixed'
record colour 'env -u NO_COLOR FORCE_COLOR=1 vitest run good mixed'
record large 'vitest run --reporter=verbose large'
record skipped 'vitest run skipped'
record unloadable 'vitest run good broken'
record only-unloadable 'vitest run broken'
record unhandled 'vitest run stray'
record bail 'vitest run --bail=1 large'
record none 'vitest run absent'
record none-allowed 'vitest run --passWithNoTests absent'
record interrupted 'timeout -s INT 5 vitest run slow'
record tap 'vitest run --reporter=tap good mixed'
record prefixed 'pnpm -r test'
