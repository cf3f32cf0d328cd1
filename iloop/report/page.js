"use strict";
// Whatever comes from the journal enters the page as a text node, never as markup.

const SCREENFUL = 200;
const VERDICTS = {
  "": "All",
  keep: "Kept",
  discard: "Discarded",
  crash: "Crashed",
  rework: "Sent back",
  baseline: "Baselines",
  passed: "Passed",
  failed: "Failed",
  unchecked: "Unchecked",
};
const LINE_KINDS = [
  // A file header, such as `diff --git …`, `--- a/main.py` or `+++ /dev/null`.
  [/^(diff |index |--- (a\/|"|\/dev)|\+\+\+ (b\/|"|\/dev))/, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];

const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("rows").textContent);
const formatCount = (number) => number.toLocaleString("en");
let selectedStatus = "";
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function lineKind(line) {
  for (const [pattern, kind] of LINE_KINDS) {
    if (pattern.test(line)) return kind;
  }
  return "";
}

function renderDiff(patch) {
  const block = element("pre", "diff");
  for (const line of patch.trimEnd().split("\n")) {
    block.append(element("span", lineKind(line), `${line}\n`));
  }
  return block;
}

function renderDetail(row) {
  const facts = element("dl", "");
  for (const [label, fact] of Object.entries(row.facts)) {
    facts.append(element("dt", "", label), element("dd", "", fact));
  }
  const body = element("div", "detail", facts);
  if (row.output) body.append(element("pre", "output", row.output));
  if (row.diff) body.append(renderDiff(row.diff));
  if (row.cut) {
    const command = `iloop show ${row.n} ${document.body.dataset.campaign}`;
    body.append(element("p", "caveat", `The page has no room for all of this. See: ${command}`));
  }
  return body;
}

function renderExperiment(row) {
  const cells = ["status", "description", "value", "gain", "reason"].map((key) =>
    element("span", key, row[key]),
  );
  const summary = element("summary", "", element("span", "n", `#${row.n}`), ...cells);
  const entry = element("details", row.status, summary);
  entry.addEventListener("toggle", () => entry.append(renderDetail(row)), { once: true });
  return entry;
}

function showMore() {
  const list = byId("experiments");
  const from = list.childElementCount;
  list.append(...matches.slice(from, from + SCREENFUL).map(renderExperiment));
  byId("more").hidden = list.childElementCount === matches.length;
  byId("shown").textContent = describeShown(list.childElementCount);
}

function describeShown(shown) {
  if (matches.length === 0) return "Nothing matches.";
  return `${formatCount(shown)} of ${formatCount(matches.length)}, newest first.`;
}

function isMatch(row, search) {
  if (selectedStatus && row.status !== selectedStatus) return false;
  const text = `#${row.n} ${row.description} ${row.reason} ${row.facts.files ?? ""}`;
  return text.toLowerCase().includes(search);
}

function applyFilters() {
  const search = byId("search").value.trim().toLowerCase();
  matches = rows.filter((row) => isMatch(row, search));
  for (const button of byId("filters").children) {
    button.setAttribute("aria-pressed", button.value === selectedStatus);
  }
  byId("experiments").replaceChildren();
  showMore();
}

for (const [status, label] of Object.entries(VERDICTS)) {
  const total = rows.filter((row) => row.status === status).length;
  if (status && !total) continue;
  let caption = label;
  if (status) caption += ` ${formatCount(total)}`;
  const button = element("button", "", caption);
  button.value = status;
  button.addEventListener("click", () => {
    selectedStatus = status;
    applyFilters();
  });
  byId("filters").append(button);
}
byId("search").addEventListener("input", applyFilters);
byId("more").addEventListener("click", showMore);
byId("copy")?.addEventListener("click", async () => {
  getSelection().selectAllChildren(byId("landing"));
  await navigator.clipboard.writeText(byId("landing").textContent);
  byId("copy").textContent = "Copied";
});
applyFilters();
