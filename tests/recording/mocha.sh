echo '{"private": true}' >package.json
npm_install mocha

cat >good.js <<'END'
it('adds', () => {});
it('joins', () => {});
END
cat >mixed.js <<'END'
const assert = require('assert');
describe('cart', () => {
  it('sum', () => assert.strictEqual(1 + 2, 4));
  describe('with fruit', () => {
    it('price', () => { throw new Error('no pears'); });
  });
  it('empty', () => {});
  it.skip('later', () => {});
});
END
cat >large.js <<'END'
for (let n = 0; n < 60; n++)
  it(`small ${n}`, () => { if (n % 20 === 7) throw new Error(`${n} is unlucky`); });
END
cat >hook.js <<'END'
describe('database', () => {
  before(() => { throw new Error('no database'); });
  it('one', () => {});
  it('two', () => {});
});
END
echo "it.skip('one', () => {}); it.skip('two', () => {});" >skipped.js
echo "require('./absent'); it('lost', () => {});" >broken.js
echo "it('waits', (done) => setTimeout(done, 50000)).timeout(60000);" >slow.js
: >empty.js

version 'mocha --version'
record passing 'mocha good.js'
record default 'mocha good.js mixed.js'
record colour 'mocha --color good.js mixed.js'
record dots 'mocha -R dot good.js mixed.js'
record tap 'mocha -R tap good.js mixed.js'
record large 'mocha large.js'
record hook 'mocha good.js hook.js'
record skipped 'mocha skipped.js'
record unloadable 'mocha good.js broken.js'
record unloadable-parallel 'mocha --parallel --jobs 2 good.js broken.js'
record none 'mocha empty.js'
record interrupted 'timeout -s INT 3 mocha good.js slow.js'
record twice 'mocha mixed.js; mocha good.js'
