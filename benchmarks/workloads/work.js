// Parsing and sorting small documents. `units` says how much.
const units = parseInt(require("fs").readFileSync("units", "utf8"));
const rows = Array.from({ length: 200 }, (_, id) => ({ id, name: `n${(id * 7919) % 5003}` }));
const text = JSON.stringify(rows);
const start = performance.now();
let total = 0;
for (let round = 0; round < units * 1.5; round++) {
  total += JSON.parse(text).sort((a, b) => (a.name < b.name ? -1 : 1))[round % 200].id;
}
console.log(`time_ms: ${(performance.now() - start).toFixed(3)}`);
process.exitCode = total > 0 ? 0 : 1;
