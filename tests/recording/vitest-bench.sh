# shellcheck shell=sh
echo '{"type": "module"}' >package.json
npm_install vitest@4
cat >fold.bench.js <<'EOF'
import { bench, describe } from "vitest";

const briefly = { time: 20, warmupTime: 5, iterations: 3, warmupIterations: 1 };
const fold = (size) => Array.from({ length: size }, (_, i) => i).reduce((a, b) => a + b);

describe("fold", () => {
  bench("small", () => fold(10), briefly);
  bench("large 2", () => fold(300000), briefly);
});

describe("again", () => {
  bench("small", () => fold(20), briefly);
});
EOF
cat >broken.bench.js <<'EOF'
import { bench } from "vitest";

bench("works", () => JSON.parse("1"), { time: 20 });
bench("broken", () => JSON.parse("{"), { time: 20 });
EOF
echo 'bench(' >unloadable.bench.js
# Vitest prints less when it believes that an agent runs it.
unset CLAUDECODE CLAUDE_CODE AI_AGENT
version 'vitest --version'
record large 'NO_COLOR=1 vitest bench --run fold -t large'
record several 'NO_COLOR=1 vitest bench --run fold --outputJson before.json'
record colour 'FORCE_COLOR=1 vitest bench --run fold -t "again small"'
record compare 'NO_COLOR=1 vitest bench --run fold --compare before.json'
record failed 'NO_COLOR=1 vitest bench --run broken'
record unloadable 'NO_COLOR=1 vitest bench --run fold unloadable 2>&1'
npm_install vitest@1
record old 'NO_COLOR=1 vitest bench --run fold'
record old-failed 'NO_COLOR=1 vitest bench --run broken'
conda_install 'nodejs>=22'
npm_install vitest@5
cat >five.bench.js <<'EOF'
import { test } from "vitest";
const fold = (size) => Array.from({ length: size }, (_, i) => i).reduce((a, b) => a + b);
const briefly = { time: 20, warmupTime: 5, iterations: 3, warmupIterations: 1 };
test("fold", async ({ bench }) => {
  await bench.compare(bench("small", () => fold(10)), bench("large 2", () => fold(300000)), briefly);
});
test("again", async ({ bench }) => {
  await bench("small", () => fold(20)).run(briefly);
});
test("broken", async ({ bench }) => {
  await bench("bad", () => JSON.parse("{")).run(briefly);
});
EOF
record five 'NO_COLOR=1 vitest bench --run five -t "fold|again"'
record five-failed 'NO_COLOR=1 vitest bench --run five'
record five-for-an-agent 'AI_AGENT=1 vitest bench --run five -t again'
