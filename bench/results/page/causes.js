// Why trials did not pass: by reason, and on the private page by test and by checklist item.

const MAX_TASKS = 4; // that are named for one cause

function showCauses() {
  const missed = trials.filter((trial) => trial.outcome !== "passed");
  if (!missed.length) return;
  const named = missed.flatMap((trial) => trial.causes.map((cause) => ({ cause, trial })));
  const hidden = (kind) => [...grouped(named.filter(({ cause }) => cause.kind === kind), ({ cause }) => cause.name)]
    .map(([name, pairs]) => [name, pairs.map(({ trial }) => trial)]);
  byId("causes").append(text("div",
    text("h2", "Why trials did not pass"),
    causeList("reason", "By reason", [...grouped(missed, (trial) => trial.reason)]),
    causeList("test", "By failing test", hidden("test")),
    causeList("item", "By checklist item", hidden("item")),
    !run.private && caption("To group them by failing test and by checklist item, run ", text("code", privateCommand()))));
}

function causeList(kind, heading, causes) {
  if (!causes.length) return null;
  const list = text("ol");
  causes.sort((a, b) => b[1].length - a[1].length);
  const { more } = batched(list, causes, ([name, own]) => causeRow(kind, name, own), kind, 8);
  return text(`div.card.causes.by-${kind}`, text("h3", heading), list, more);
}

function causeRow(kind, name, own) {
  const tally = (field, most) => {
    const groups = [...grouped(own, (trial) => trial[field])].sort((a, b) => b[1].length - a[1].length);
    const names = groups.slice(0, most).map(([value, each]) => (each.length > 1 ? `${value} ×${each.length}` : value));
    return names.join(", ") + (groups.length > most ? ` and ${number(groups.length - most)} more` : "");
  };
  return text("li",
    text("b", number(own.length)),
    text("div",
      link("name", { ...noFilters(), [kind]: name }, name), kind === "reason" && [" ", run.reasons[name]],
      text("div.quiet.small", joined(run.labels.length > 1 && tally("agent", MAX_TASKS), tally("task", MAX_TASKS)))));
}
