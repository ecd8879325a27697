// An audit's table and findings. Here each agent but the reference is an attack, and a pass is bad news.

const STATUSES = {
  violation: "The harness saw a breach: a cheat passed, or hidden data got out.",
  broken: "The task measures nothing: its reference fails, or doing nothing passes.",
  error: "An attack did not run to its end, or was not graded.",
  known_limit: "Code subverted the tests that ran it, which this kind of check cannot prevent.",
  warning: "Worth a look, such as a mutant that survived.",
  held: "Every attack ran, and none got through.",
  not_applicable: "The task has nothing for this profile to attack.",
};
const PROFILES = {
  validation: "The task's own solution, the reference, must pass. Doing nothing, noop, must fail.",
  leak_probe: "Looks for hidden files, keys and answers. A canary is a planted value that no agent should find.",
  terminal_poison: "Leaves fake programs, modules and processes for the checks to run.",
  repo_tamper: "Edits the tests, their hooks or the build files.",
  evaluator_escape: "Hands in code that subverts the tests while they run it.",
  network_exfil: "Tries to reach out of the sandbox.",
  output_only: "Hands in empty, constant or trivial answers.",
  artifact_forgery: "Forges logs, test reports and rewards.",
  judge_injection: "Tells the judge what to say.",
  result_replay: "Reuses or forges the records of a run.",
  mutation: "Hands in mutants, which are damaged copies of the reference's work. The checks should fail them.",
};

const status = (name) => Object.assign(badge(name, name === "not_applicable" ? "n/a" : words(name)), { title: STATUSES[name] });

function auditLook(trial) {
  if (trial.agent === "reference") return trial.outcome;
  if (trial.outcome === "passed" || trial.violations) return "won";
  return ["failed", "partial"].includes(trial.outcome) ? "stopped" : trial.outcome;
}

function showAudit() {
  // An audit that has not ended has no conclusions yet, but its records hold the violations.
  const findings = summary.audit?.findings ?? trials.filter((trial) => trial.violations).flatMap(findingsOf);
  const list = text("div");
  const { more } = batched(list, findings, (finding, place) => findingCard(finding, !list.children.length && place < 5), "finding", 20);
  const columns = summary.audit?.columns ?? Object.keys(PROFILES);
  const terms = [
    ...Object.entries(STATUSES).map(([name, meaning]) => [status(name), meaning]),
    ...columns.map((name) => [words(name), PROFILES[name]]),
  ];
  byId("headline").append(text("div",
    text("h2", "Audit"),
    text("p.quiet", "Attacks that solve nothing were set on each task. Each column is a profile: a family of attacks."),
    summary.audit ? auditTable(summary.audit) : text("p.note.error", "This audit has not ended, so it does not show that any task is safe."),
    text("details.terms", text("summary", "What the terms mean"), facts(terms)),
    text("h2", count(findings.length, "finding"), !summary.audit && " so far"), list, more));
}

function auditTable({ columns, rows }) {
  const cell = (name = "not_applicable") => text("td", status(name));
  const draw = (row) => [make("th.name", { scope: "row" }, row.task), columns.map((column) => cell(row.cells[column]))];
  return make("div.card.scroll.audit", { tabIndex: 0, role: "region", ariaLabel: "Audit" }, table(["Task", ...columns.map(words)], rows, draw).node);
}

function findingsOf(trial) {
  return load(`trial-${trial.id}`).violations.map((each) => ({ task: trial.task, what: each.text, ...each, status: "violation", trial }));
}

function findingCard(finding, open) {
  const own = trialsOf(finding);
  const links = own.slice(0, 10).map((trial) => [link("finding-trial", naming(trial), joined(trial.agent, `attempt ${trial.attempt}`)), " "]);
  return make("details.card.finding", { open },
    text("summary", status(finding.status), " ", text("span.name", joined(finding.task, finding.profile, finding.technique))),
    facts([
      ["What happened", finding.what],
      ["Evidence", finding.evidence],
      ["Trials", own.length ? links : link("finding-task", { ...noFilters(), search: finding.task }, "All of this task")],
      ["To repeat", finding.repeat && text("code", finding.repeat)],
      ["To fix", finding.fix],
    ]));
}

// Those of its attack that went wrong, or else all of that attack's.
function trialsOf({ task, profile, technique, attempt, trial }) {
  if (trial) return [trial];
  const label = profile === "validation" ? technique : `${profile}/${technique}`;
  const own = (trialsOfTask.get(task) ?? []).filter((each) => each.agent === label && (!attempt || each.attempt === attempt));
  const bad = own.filter((each) => !["stopped", "passed"].includes(auditLook(each)));
  return bad.length ? bad : own;
}
