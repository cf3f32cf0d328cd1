echo '{"private": true, "workspaces": ["packages/*"]}' >package.json
npm_install jest

cat >good.test.js <<'END'
test('adds', () => expect(1 + 1).toBe(2));
test('joins', () => expect('a' + 'b').toBe('ab'));
END
cat >mixed.test.js <<'END'
describe('cart', () => {
  test('sum', () => expect(1 + 2).toBe(4));
  test('price', () => { throw new Error('no pears'); });
  test('empty', () => console.log('hello'));
  test.skip('later', () => {});
  test.todo('discounts');
});
END
cat >large.test.js <<'END'
for (let n = 0; n < 60; n++)
  test(`small ${n}`, () => { if (n % 20 === 7) throw new Error(`${n} is unlucky`); });
END
echo "test.skip('one', () => {}); test.skip('two', () => {});" >skipped.test.js
echo "require('./absent'); test('lost', () => {});" >broken.test.js
echo "test('waits', () => new Promise(() => {}), 60000);" >slow.test.js
for name in one two; do
    mkdir -p packages/$name
    echo "{\"name\": \"$name\", \"scripts\": {\"test\": \"jest\"}}" >packages/$name/package.json
    echo "test('$name', () => {});" >packages/$name/own.test.js
done

version 'jest --version'
record passing 'jest good'
record default 'jest -i good mixed'
record colour 'FORCE_COLOR=1 jest -i --verbose good mixed'
record large 'jest --verbose large'
record skipped 'jest skipped'
record unloadable 'jest -i good broken'
record bail 'jest -i --bail --no-cache good mixed'
record none 'jest absent'
record none-allowed 'jest --passWithNoTests absent'
record interrupted 'timeout -s INT 5 jest slow'
record workspaces 'npm test --workspaces'
