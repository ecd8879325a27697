"use strict";

const ROWS = 200; // drawn at a time, so that a large run stays quick
const GLYPHS = { passed: "✓", failed: "✕", error: "!", ungraded: "–" };

const byId = (id) => document.getElementById(id);
const load = (id) => JSON.parse(byId(id).textContent);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const words = (name) => String(name).replaceAll("_", " ");
const joined = (...parts) => parts.filter(Boolean).join(" · ");

const run = load("overview");
const summary = run.summary;
const trials = load("trials")
  .map(([task, agent, attempt, outcome, reason, denials, violations], id) =>
    ({ id, task, agent, attempt, outcome, reason, flagged: denials + violations > 0 }))
  .sort((a, b) => a.task - b.task || a.agent - b.agent || a.attempt - b.attempt);
let visible = trials;

// The one way in which anything gets onto the page. Strings become text nodes, never markup.
function make(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const { style, ...rest } = properties ?? {};
  const node = Object.assign(document.createElement(tag), { className: classes.join(" ") }, rest);
  Object.assign(node.style, style);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

const text = (kind, ...children) => make(kind, null, ...children);
const badge = (status) => text(`span.badge.${status}`, words(status));
const facts = (pairs) => text("dl", pairs.filter(([, value]) => value).map(([name, value]) => [text("dt", name), text("dd", value)]));

// A table that draws its rows a batch at a time.
function table(headings, rows, draw) {
  const body = text("tbody");
  const more = make("button.plain.more", { onclick: extend });
  function extend() {
    body.append(...rows.slice(body.rows.length, body.rows.length + ROWS).map((row) => text("tr", draw(row))));
    more.textContent = `${number(rows.length - body.rows.length)} more tasks`;
    more.hidden = body.rows.length === rows.length;
  }
  extend();
  return text("div", text("table", text("thead", text("tr", headings.map((name) => text("th", text("span", name))))), body), more);
}

function showHeader() {
  document.title = `${run.title} · bench`;
  byId("title").textContent = run.title;
  byId("about").textContent = joined(
    count(summary.total, "trial"), count(run.tasks.length, "task"), count(run.labels.length, "agent"),
    `${run.isolation} isolation`, run.started.replace("T", " ").replace(/:\d\dZ/, " UTC"));
  const notes = [
    ["failed", run.private && "This page quotes from private/, which may hold hidden data. Do not share it."],
    ["failed", summary.violations && `${count(summary.violations, "violation")}: the harness saw a control fail.`],
    ["error", summary.total < summary.planned && `Unfinished: ${number(summary.total)} of ${count(summary.planned, "trial")} have a record.`],
    ["error", summary.errors && `${count(summary.errors, "trial")} ended in an error, which counts as not passed.`],
    ["error", summary.reference_failed?.length && `The reference fails here too on ${count(summary.reference_failed.length, "task")}, so a failure there says nothing of the agent: ${summary.reference_failed.join(", ")}`],
    ...Object.entries(summary.reference_dropped ?? {}).map(([task, paths]) => ["error", `The reference of ${task} failed, and these changes were dropped: ${paths.join(", ")}`]),
    ["error", summary.unprotected?.length && `Graded with --unprotect, which lets in changes to: ${summary.unprotected.join(", ")}`],
    ["", summary.retried && `Retried: ${number(summary.retried)}. Only a trial's last try is in the score, and every try is in the cost.`],
    ["error", run.isolation === "process" && "Process isolation is no security boundary: an agent could have read the hidden tests."],
    ["", run.labels.join() === "reference" && "The reference applies each task's own solution. This tests the tasks and the harness, not a model."],
    ["", run.shard && `This is only shard ${run.shard.number} of ${run.shard.of}.`],
    ["", run.parent && `Regraded from the stored work of ${run.parent.folder}.`],
    ["", summary.excluded.length && `Not in the score, ${count(summary.excluded.length, "excluded task")}: ${summary.excluded.join(", ")}`],
  ];
  byId("notes").append(...notes.filter(([, note]) => note).map(([tone, note]) => text(`p.note.${tone}`, note)));
  const agents = Object.entries(run.agents).map(([label, agent]) => [label, text("code", JSON.stringify(agent.config))]);
  byId("provenance").append(text("details", text("summary", "How this run was made"),
    facts([["Run", run.id], ["Version", `bench ${run.version}`], ["Controls", run.controls.map(words).join(", ")], ...agents])));
}

function showScores() {
  const marks = [0, 0.25, 0.5, 0.75, 1];
  const at = (kind, share, label) => make(kind, { style: { left: percent(share) } }, label);
  const scored = run.labels.map((label) => [label, summary.agents[label]]).filter(([, agent]) => agent?.total);
  const rows = scored.sort((a, b) => b[1].score - a[1].score).map(([label, agent]) => {
    if (agent.ungraded === agent.total) return text("div.score", text("b", label), text("div.quiet", "Nothing was graded."), text("div"));
    const [low, high] = agent.interval;
    const k = Math.max(...Object.keys(agent["pass@k"]));
    const partly = agent.graded_score !== null && agent.errors + agent.ungraded > 0;
    const sound = summary.reference_failed?.length ? agent.score_without_reference_failed : null;
    const lines = [
      joined(`${number(agent.passed)} of ${number(agent.total)} passed`, partly && `${percent(agent.graded_score)} of those graded`, spent(agent.usage, agent.known_cost_usd)),
      (agent.score_by_tests_alone ?? agent.score) !== agent.score && `${percent(agent.score_by_tests_alone)} by the tests alone, before the blind run`,
      joined(sound != null && `${percent(sound)} without the tasks whose reference fails`, agent.retried && `${number(agent.retried)} retried`),
      k > 1 && joined(`pass@${k} ${percent(agent["pass@k"][k])}`, `pass^${k} ${percent(agent["pass^k"][k])}`),
    ];
    return text("div.score",
      text("div", text("b", label), lines.map((line) => line && text("div.quiet.small", line))),
      text("div.track", marks.map((share) => at("div.rule", share)),
        make("div.range", { style: { left: percent(low), width: percent(high - low) } }), at("div.point", agent.score)),
      text("div", text("strong", percent(agent.score)), text("div.quiet.small", `${percent(low)} to ${percent(high)}`)));
  });
  const axis = text("div.score.quiet.small", text("div"),
    text("div.track", marks.map((share) => at("span.tick", share, `${100 * share}%`))), text("div"));
  const assurance = [...new Set(scored.flatMap(([, agent]) => Object.keys(agent.assurance)))].join(", ");
  byId("headline").append(text("h2", "Scores"), text("div.card", rows, axis),
    text("p.caption.quiet.small", "The share of all trials that passed, with a 95% interval clustered by task.",
      assurance && ` Assurance: ${assurance}.`));
}

function spent(usage, known) {
  const tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
  const dollars = (cost) => `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
  return joined(tokens && count(tokens, "token"), usage.cost_usd != null ? dollars(usage.cost_usd) : known && `over ${dollars(known)}`);
}

function showAudit({ columns, rows, findings }) {
  const cell = (status = "not_applicable") => text("td", status === "not_applicable" ? text("span.quiet", "n/a") : badge(status));
  const finding = (each) => text("details.card.finding",
    text("summary", badge(each.status), " ", text("span.name", joined(each.task, each.profile, each.technique))),
    facts([["What happened", each.what], ["Evidence", each.evidence], ["To repeat", each.repeat && text("code", each.repeat)], ["To fix", each.fix]]));
  const cards = findings.map(finding);
  for (const card of cards.slice(0, 5)) card.open = true;
  byId("headline").append(text("div", text("h2", "Audit"),
    text("div.card.scroll", table(["Task", ...columns.map(words)], rows,
      (row) => [text("th.name", row.task), columns.map((column) => cell(row.cells[column]))])),
    text("h2", count(findings.length, "finding")), cards));
}

function setUpFilters() {
  const offer = (id, any, values, label = words) => byId(id).append(
    make("option", { value: "" }, any), ...values.map((value) => make("option", { value }, label(value))));
  const found = (field) => [...new Set(trials.map((trial) => trial[field]))].sort();
  offer("outcome", "Any outcome", found("outcome"));
  offer("reason", "Any reason", found("reason"));
  offer("agent", "Any agent", [...run.labels.keys()], (place) => run.labels[place]);
  document.querySelector(".filters").addEventListener("input", showGrid);
}

function showGrid() {
  const query = byId("search").value.trim().toLowerCase();
  const chosen = (field, trial) => ["", String(trial[field])].includes(filters[field]);
  const filters = Object.fromEntries(["outcome", "reason", "agent"].map((id) => [id, byId(id).value]));
  const [flagged, mixed] = [byId("flagged").checked, byId("mixed").checked];
  const passes = run.tasks.map(() => new Set());
  for (const trial of trials) if (chosen("agent", trial)) passes[trial.task].add(trial.outcome === "passed");
  const wanted = run.tasks.map((task, place) => task.join(" ").toLowerCase().includes(query) && (!mixed || passes[place].size > 1));
  visible = trials.filter((trial) => wanted[trial.task] && (trial.flagged || !flagged)
    && chosen("outcome", trial) && chosen("reason", trial) && chosen("agent", trial));

  const rows = new Map();
  for (const trial of visible) (rows.get(trial.task) ?? rows.set(trial.task, []).get(trial.task)).push(trial);
  const agents = [...new Set(visible.map((trial) => trial.agent))].sort((a, b) => a - b);
  const draw = ([task, own]) => [
    make("th.name", { title: run.tasks[task][1] }, run.tasks[task][0]),
    agents.map((agent) => text("td", own.filter((trial) => trial.agent === agent).map(mark))),
  ];
  byId("count").textContent = `${number(visible.length)} of ${count(trials.length, "trial")}`;
  byId("grid").classList.toggle("crowded", agents.length > 8);
  byId("grid").replaceChildren(rows.size
    ? table(["Task", ...agents.map((agent) => run.labels[agent])], [...rows], draw)
    : text("p.empty.quiet", "No trial matches."));
}

function mark(trial) {
  const title = joined(`Attempt ${trial.attempt}`, words(trial.reason), trial.flagged && "denials or violations");
  const properties = { id: `mark-${trial.id}`, title, ariaLabel: title, onclick: () => select(trial) };
  return make(`button.mark.${trial.outcome}${trial.flagged ? ".flagged" : ""}`, properties, GLYPHS[trial.outcome]);
}

// The address names the open trial, so that a link can point to it.
const linked = () => trials.find((trial) => location.hash === `#t${trial.id}`);

function select(trial) {
  history.replaceState(null, "", trial ? `#t${trial.id}` : "#");
  showTrial(trial);
}

function move(step) {
  const next = visible[visible.indexOf(linked()) + step];
  if (next) select(next);
}

function showTrial(trial) {
  const panel = byId("trial");
  const before = document.querySelector(".mark.open");
  before?.classList.remove("open");
  panel.hidden = !trial;
  if (!trial) return before?.focus();
  byId(`mark-${trial.id}`)?.classList.add("open");
  const data = load(`trial-${trial.id}`);
  const button = (label, title, onclick) => make("button.plain", { title, ariaLabel: title, onclick }, label);
  const section = (name, ...content) => content.flat().some(Boolean) && [text("h3", name), content.flat()];
  const block = (kind, label, content) => text(`div.block.${kind}`, label && text("p", label), text("pre", content));
  const steps = (data.entries ?? []).some((entry) => entry.step > 1);
  const label = (entry) => joined(steps && entry.step && `step ${entry.step}`, words(entry.kind), entry.source === "agent" && "the agent's own claim");
  const listed = (pairs) => joined(...Object.entries(pairs).map(([name, value]) => `${words(name)} ${value}`));
  panel.replaceChildren(text("div",
    text("header",
      text("div", text("h2", run.tasks[trial.task][0]), text("p.quiet", joined(run.labels[trial.agent], `attempt ${trial.attempt}`, run.tasks[trial.task][1]))),
      button("←", "Previous trial", () => move(-1)), button("→", "Next trial", () => move(1)), button("✕", "Close", () => select(null))),
    text("p", badge(trial.outcome), " ", trial.reason !== trial.outcome && [text("code", trial.reason), ": "], run.reasons[trial.reason]),
    facts([
      ["Score", data.score % 1 && String(data.score)],
      ["Assurance", `${data.assurance}, under ${data.isolation} isolation`],
      ["Time", `${data.seconds.toFixed(1)} s`],
      ["Agent", data.ending && joined(words(data.ending), data.exit_status != null && `exit status ${data.exit_status}`)],
      ["Usage", joined(data.usage.requests && count(data.usage.requests, "request"), spent(data.usage))],
      ["Reference", data.calibration && words(data.calibration).replace("reference ", "")],
      ["Checks", joined(...data.checks.map((check) => words(check.reason)), listed(data.facts))],
      ["Trace", text("code", data.trace)],
    ]),
    data.damaged && text("p.note.error", "Some of this trial's files are missing or damaged. Run bench integrity."),
    section("Violations", data.violations.map((each) => block("violations", each.kind, [each.what ?? each.text, each.evidence].filter(Boolean).join("\n")))),
    section("Denials", data.denials.map((each) => block("errors", joined(each.control, each.detail), each.target))),
    section("What the checks printed", data.detail && block("", "", data.detail)),
    section("Transcript", !data.withheld && (data.entries ?? []).map((entry) => block(entry.list, label(entry), entry.text))),
    data.withheld && text("p.note", "The transcript and the diff may quote hidden data. To see them, run bench report --private."),
    section("Answer", !data.withheld && data.answer && block("", "", data.answer)),
    section(count(data.changed, "changed path"),
      data.changes.length && block("", "", data.changes.map((each) => joined(`${each.kind.padEnd(9)} ${each.path}`, each.detail)).join("\n")),
      data.diff && data.diff.split(/^(?=diff --git )/m).map(fileDiff))));
  panel.scrollTop = 0;
  panel.focus();
}

function fileDiff(diff) {
  let inHunk = false;
  const lines = diff.replace(/\n$/, "").split("\n").map((line) => {
    if (line.startsWith("diff --git ")) return text("span.file", line.replace(/^diff --git a\/(.*) b\/\1$/, "$1"));
    inHunk ||= line.startsWith("@@");
    if (!inHunk && /^(index|---|\+\+\+) /.test(line)) return null;
    return text(`span.${{ "+": "added", "-": "removed", " ": "" }[line[0]] ?? "hunk"}`, line);
  });
  return text("div.block", text("pre.diff", lines));
}

addEventListener("hashchange", () => showTrial(linked()));
addEventListener("keydown", (event) => {
  if (byId("trial").hidden || event.altKey || event.metaKey || event.target.matches("input, select")) return;
  if (event.key === "Escape") select(null);
  if (event.key === "ArrowLeft") move(-1);
  if (event.key === "ArrowRight") move(1);
});
showHeader();
summary.audit ? showAudit(summary.audit) : showScores();
setUpFilters();
showGrid();
showTrial(linked());
