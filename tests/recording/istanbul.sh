# shellcheck shell=sh
echo '{}' >package.json
npm_install nyc@17 c8@10 jest@30 vitest@4 @vitest/coverage-v8@4
cat >shop.js <<'EOF'
exports.price = (count) => {
  if (count > 10) {
    return count * 2;
  }
  return count * 3;
};

exports.refund = (count) => {
  const total = exports.price(count);
  return -total;
};
EOF
echo 'require("./shop").price(1);' >use.js
echo 'test("price", () => expect(require("./shop").price(1)).toBe(3));' >shop.test.js
echo 'test("wrong", () => expect(1).toBe(2));' >wrong.test.js
sed 's/^exports\./export const /; s/exports\.//' shop.js >cart.mjs
cat >cart.spec.mjs <<'EOF'
import { expect, test } from "vitest";
import { price } from "./cart.mjs";

test("price", () => expect(price(1)).toBe(3));
EOF
# Jest and Vitest print less when they believe that an agent runs them.
unset CLAUDECODE CLAUDE_CODE AI_AGENT
threshold="--coverageThreshold='{\"global\": {\"lines\": 90}}'"
version 'nyc --version; c8 --version; jest --version; vitest --version'
record nyc 'nyc node use.js'
record nyc-colour 'FORCE_COLOR=1 nyc node use.js'
record nyc-summary 'nyc --reporter=text-summary node use.js'
record nyc-json 'nyc --reporter=json-summary node use.js && cat coverage/coverage-summary.json'
record nyc-short 'nyc --check-coverage --lines 90 node use.js'
record nyc-short-merged 'nyc --check-coverage --lines 90 node use.js 2>&1'
record nyc-nothing 'nyc node -e 1'
record nyc-nothing-summary 'nyc --reporter=text-summary node -e 1'
record c8 'c8 node use.js'
record jest 'jest --coverage shop.test'
record jest-merged 'jest --coverage shop.test 2>&1'
record jest-short "jest --coverage $threshold shop.test 2>&1"
record jest-failed "jest --coverage $threshold shop.test wrong.test 2>&1"
record vitest 'NO_COLOR=1 vitest run --coverage cart'
record vitest-short 'NO_COLOR=1 vitest run --coverage --coverage.thresholds.lines=90 cart 2>&1'
