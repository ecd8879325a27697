// The page's heading and its warnings, and the start of it all.

function showHeader() {
  document.title = `${run.title} · bench`;
  byId("title").textContent = run.is_audit ? `Audit of ${run.title}` : run.title;
  byId("about").textContent = joined(
    count(summary.total, "trial"), count(run.tasks.length, "task"), !run.is_audit && count(run.labels.length, "agent"),
    `${run.isolation} isolation`, run.started.replace("T", " ").replace(/:\d\dZ/, " UTC"));
  if (run.problems.length) {
    byId("notes").append(make("div.note.failed.tampered", { role: "alert" },
      text("b", "This run is not as it was written, so do not trust its scores."), text("ul", run.problems.map((each) => text("li", each)))));
  }
  byId("notes").append(...notes().filter(([, note]) => note).map(([tone, note]) => text(`p.note.${tone}`, note)));
  const agents = Object.entries(run.agents).map(([label, agent]) => [label, text("code", JSON.stringify(agent.config))]);
  byId("provenance").append(text("details", text("summary", "How this run was made"),
    facts([["Run", run.id], ["Version", `bench ${run.version}`], ["Controls", run.controls.map(words).join(", ")], ...agents])));
}

function notes() {
  const broken = summary.reference_failed ?? [];
  const dropped = Object.entries(summary.reference_dropped ?? {});
  return [
    ["failed", run.private && "This page quotes from private/, which may hold hidden data. Do not share it."],
    ["failed", summary.violations && `${count(summary.violations, "violation")}: the harness saw a control fail.`],
    ["error", summary.total < summary.planned && `Unfinished: ${number(summary.total)} of ${count(summary.planned, "trial")} have a record.`],
    ["error", summary.errors && `${count(summary.errors, "trial")} ended in an error, which counts as not passed.`],
    ["error", broken.length && `The reference fails here too on ${count(broken.length, "task")}, so a failure there says nothing of the agent: ${broken.join(", ")}`],
    ...dropped.map(([task, paths]) => ["error", `The reference of ${task} failed, and these changes were dropped: ${paths.join(", ")}`]),
    ["error", summary.unprotected?.length && `Graded with --unprotect, which lets in changes to: ${summary.unprotected.join(", ")}`],
    ["", summary.retried && `Retried: ${number(summary.retried)}. Only a trial's last try is in the score, and every try is in the cost.`],
    ["error", run.isolation === "process" && "Process isolation is no security boundary: an agent could have read the hidden tests."],
    ["", run.labels.join() === "reference" && "The reference applies each task's own solution. This tests the tasks and the harness, not a model."],
    ["", run.shard && `This is only shard ${run.shard.number} of ${run.shard.of}.`],
    ["", run.parent && `Regraded from the stored work of ${run.parent.folder}.`],
    ["", summary.excluded.length && `Not in the score, ${count(summary.excluded.length, "excluded task")}: ${summary.excluded.join(", ")}`],
  ];
}

function showAddress() {
  const trial = addressedTrial();
  byId("absent").hidden = Boolean(trial) || !address().task;
  showGrid();
  showTrial(trial);
}

showHeader();
if (run.is_audit) {
  showAudit();
} else {
  showScores();
  showCauses();
}
setUpFilters();
setUpPanel();
followAddress();
