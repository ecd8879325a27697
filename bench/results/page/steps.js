// One step of a trial: what it was asked, what was said and run, and what it changed.

const LONG_INSTRUCTION = 1500; // characters; a longer one starts folded

function stepParts(step, place, { steps, checks, instructions }) {
  const several = steps.length > 1;
  const instruction = instructions?.[place];
  const start = place > 0 && "fresh" in step && (step.fresh ? "in a fresh workspace" : `in the workspace as step ${place} left it`);
  const own = checks.filter((check) => (check.step ?? steps.length) === place + 1);
  return text("div.step",
    several && text("h3", `Step ${place + 1}`, text("span.quiet.small", " ", joined(start, step.ending !== "finished" && step.ending && words(step.ending)))),
    section("Instruction", instruction ? folded(instruction) : !instructions && text("p.quiet", "This run did not record it.")),
    section("Checks", own.length && text("p", own.map((check) => [checkBadge(check), " "]))),
    step.withheld && text("p.note", "The transcript may quote hidden data, so it is on the private page."),
    step.conversation && section("Conversation", conversationNote(step), conversation(step.conversation)),
    section(step.conversation ? "Commands and errors" : "Transcript", (step.entries ?? []).map(traceEntry)),
    section("Answer", step.answer && block("replies", "", step.answer)),
    "changed" in step && changeParts(step, several));
}

function checkBadge({ reason, score, assurance }) {
  const tone = run.outcomes[reason] === "failed" && score > 0 ? "partial" : run.outcomes[reason] ?? "failed";
  return Object.assign(badge(tone, joined(assurance, words(reason))), { title: run.reasons[reason] ?? "" });
}

function folded(content) {
  if (content.length < LONG_INSTRUCTION) return block("instruction", "", content);
  return text("details", text("summary", `${content.trim().slice(0, 120)}…`), block("instruction", "", content));
}

function traceEntry(entry) {
  const label = joined(entry.kind && words(entry.kind), entry.source === "agent" && "the agent's own claim");
  const ended = "exit_status" in entry && text(`span.status.${entry.exit_status ? "failed" : "passed"}`, exitStatus(entry.exit_status));
  return block(entry.list, label && [label, ended && " · ", ended], entry.text);
}

const exitStatus = (code) => (code < 0 ? `ended by signal ${-code}` : `exit status ${code}`);

function conversationNote({ relayed }) {
  return caption(relayed
    ? "As it passed through the relay. The harness saw the model's replies; the rest is what the program sent to the model."
    : "As the harness sent and received it.");
}

// What opens a conversation is long and much the same in every trial, so it starts folded.
function conversation(entries) {
  const parts = [];
  let opening = null;
  for (const entry of entries) {
    if (!entry.opening) {
      opening = null;
      parts.push(entry.request && requestLine(entry.request), message(entry));
      continue;
    }
    if (!opening) parts.push(opening = text("details.opening", text("summary", "System prompt, tools and first message")));
    opening.append(message(entry));
  }
  return parts;
}

function requestLine({ number, at, seconds, usage, failure, rewritten, left_out }) {
  return text("p.request.quiet.small", joined(
    `Request ${number}`, `at ${fixed(at, 1)} s`, seconds != null && `took ${fixed(seconds, 1)} s`, spent(usage), failure && words(failure),
    rewritten && "with earlier messages changed", left_out && `${count(left_out, "message")} not kept`));
}

function message(entry) {
  if (entry.list === "thread") return text("p.thread", "Another conversation, such as a subagent's");
  return block(entry.list, joined(entry.kind ? words(entry.kind) : entry.name, entry.id), entry.text);
}

function changeParts(step, several) {
  const dropped = (each) => each.dropped && [" ", badge("error", "dropped")];
  const paths = step.paths.map((each) => text("span", each.line, dropped(each)));
  const commits = (step.commits ?? []).map((each) => block("commit", joined(each.id, each.author), each.message));
  const diff = (each) => (each.left_out ? block("gap", "", `${count(each.left_out, "more file")} left out`) : fileDiff(each, dropped(each)));
  const cumulative = several && (step.held || !("fresh" in step));
  const nothing = step.refused ? "Its changes could not be captured." : `It changed no file${commits.length + (step.hooks?.length ?? 0) ? " outside git" : ""}.`;
  return [
    section(step.changed ? `${count(step.changed, "changed path")}${cumulative ? ", since the start" : ""}` : "Changes",
      step.changed ? text("div.block", text("pre.paths", paths, step.more_paths && `and ${number(step.more_paths)} more`)) : text("p.unchanged", nothing),
      step.paths.some((each) => each.dropped) && caption("A dropped change was kept from grading: the checks saw the original."),
      step.held && step.changed > 0 && caption("The diff may quote hidden data or a secret, so it is on the private page."),
      (step.diffs ?? []).map(diff)),
    section("Commits", commits, step.more_commits && block("gap", "", `${count(step.more_commits, "more commit")} left out`)),
    section("Git hooks", (step.hooks ?? []).map(diff)),
  ];
}

function fileDiff({ line, note, hunks }, dropped) {
  const tones = { "+": "added", "-": "removed", " ": "" };
  const lines = hunks ? hunks.replace(/\n$/, "").split("\n") : [];
  return text("div.block", text("pre.diff",
    text("span.file", line, dropped), note && text("span.hunk", note),
    lines.map((each) => text(`span.${tones[each[0]] ?? "hunk"}`, each))));
}
