// Runs V8's CPU profiler in the user's Node, since NODE_OPTIONS does not always allow --cpu-prof.
const fs = require("fs");
const inspector = require("inspector");
const path = require("path");
const url = require("url");

function functionsOf(profile) {
  const own = new Map();
  profile.samples.forEach((id, index) => {
    own.set(id, (own.get(id) || 0) + profile.timeDeltas[index] / 1e6);
  });
  const nodes = new Map(profile.nodes.map((node) => [node.id, node]));
  const functions = [];

  // A recursive call's time is in the total of the outermost one already.
  function visit(node, callers) {
    const { functionName, lineNumber, url: source } = node.callFrame;
    const key = `${source}:${lineNumber}:${functionName}`;
    const inner = new Set(callers).add(key);
    const seconds = own.get(node.id) || 0;
    let total = seconds;
    for (const child of node.children || []) {
      total += visit(nodes.get(child), inner);
    }
    const isOverhead = ["(root)", "(program)", "(idle)"].includes(functionName);
    if (!isOverhead && source !== "node:inspector") {
      functions.push({
        file: source.startsWith("file:") ? url.fileURLToPath(source) : source,
        line: lineNumber + 1,
        name: functionName || "(anonymous)",
        calls: 0,
        own: seconds,
        total: callers.has(key) ? 0 : total,
      });
    }
    return total;
  }

  visit(profile.nodes[0], new Set());
  return functions;
}

// npm only starts the program, and its own start-up would crowd that out.
const isLauncher = /^(npm|npx|pnpm|yarn)(-cli)?(\.c?js)?$/.test(path.basename(process.argv[1] || ""));
if (!isLauncher && require("worker_threads").isMainThread) {
  const report = path.join(process.env.ILOOP_PROFILE_FOLDER, `${process.pid}.json`);
  const session = new inspector.Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.start");
  process.on("exit", () => {
    session.post("Profiler.stop", (error, result) => {
      if (!error) {
        fs.writeFileSync(report, JSON.stringify(functionsOf(result.profile)));
      }
    });
  });
}
