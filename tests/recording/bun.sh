echo '{"private": true, "allowScripts": {"bun": true}}' >package.json
npm_install bun

cat >good.test.js <<'END'
test('adds', () => {});
test('joins', () => {});
END
cat >mixed.test.js <<'END'
describe('cart', () => {
  test('sum', () => expect(1 + 2).toBe(4));
  test('price', () => { throw new Error('no pears'); });
  test('empty', () => {});
  test.skip('later', () => {});
  test.todo('unwritten');
});
END
cat >large.test.js <<'END'
for (let n = 0; n < 60; n++)
  test(`small ${n}`, () => { if (n % 20 === 7) throw new Error(`${n} is unlucky`); });
END
cat >hook.test.js <<'END'
describe('database', () => {
  beforeAll(() => { throw new Error('no database'); });
  test('one', () => {});
  test('two', () => {});
});
END
echo "require('./absent'); test('lost', () => {});" >broken.test.js

# Bun leaves out the passes when it finds that an agent runs it.
unset CLAUDECODE AGENT AI_AGENT
version 'bun --version'
record passing 'bun test good'
record default 'bun test good mixed'
record colour 'FORCE_COLOR=1 bun test good mixed'
record agent 'CLAUDECODE=1 bun test good mixed'
record large 'bun test large'
record bail 'bun test --bail ./good.test.js ./mixed.test.js'
record hook 'bun test good hook'
record unloadable 'bun test good broken'
record filtered 'bun test good -t adds'
record none 'bun test absent'
