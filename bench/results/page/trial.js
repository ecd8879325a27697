// The panel that shows one trial.

const GRADES = { passed: "pass", partial: "partial", failed: "fail" };
const BESIDE = matchMedia("(min-width: 1000px)"); // as in the style sheet; on a narrower screen the panel covers the page

let opened = null;
let opener = null; // what had the focus before, unless that was a square

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const privateCommand = () => `python -m bench report ${quoted(runFolder())} --private`;

// A run may have been moved since it was made, and its page with it.
function runFolder() {
  const beside = location.protocol === "file:" && !run.detached && /^(.*?)(\/private)?\/report\.html$/.exec(location.pathname);
  if (!beside) return run.folder ?? "RUN";
  const folder = run.private ? beside[1] : beside[1] + (beside[2] ?? "");
  try {
    return decodeURIComponent(folder);
  } catch {
    return run.folder ?? "RUN"; // its name is not UTF-8
  }
}

function setUpPanel() {
  byId("previous").onclick = () => move(-1);
  byId("next").onclick = () => move(1);
  byId("close").onclick = () => go(naming(null));
  BESIDE.onchange = coverPage;
  addEventListener("keydown", (event) => {
    if (!opened || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    if (event.key === "Escape") go(naming(null));
    if (event.key === "ArrowLeft") move(-1);
    if (event.key === "ArrowRight") move(1);
  });
}

const neighbour = (step) => visible[visible.indexOf(opened) + step];

function move(step) {
  if (neighbour(step)) go(naming(neighbour(step)), true);
}

function coverPage() {
  document.querySelector("main").inert = Boolean(opened) && !BESIDE.matches;
}

function showTrial(trial) {
  const panel = byId("trial");
  const before = opened;
  opened = trial ?? null;
  document.querySelector(".mark.open")?.classList.remove("open");
  panel.hidden = !trial;
  coverPage();
  if (!trial) {
    if (before) (opener?.isConnected ? opener : markOf(before))?.focus();
    return;
  }
  const square = markOf(trial);
  square?.classList.add("open");
  // Not `disabled`, which would lose the focus.
  byId("previous").ariaDisabled = String(!neighbour(-1));
  byId("next").ariaDisabled = String(!neighbour(1));
  if (trial === before) return;
  if (!before) opener = document.activeElement.closest("main a");
  if (!opener) square?.scrollIntoView({ block: "nearest", inline: "nearest" });
  byId("trial-task").textContent = trial.task;
  byId("trial-about").textContent = joined(trial.agent, `attempt ${trial.attempt}`, run.tasks[trial.row][1]);
  byId("trial-body").replaceChildren(trialBody(trial, load(`trial-${trial.id}`)));
  panel.scrollTop = 0;
  if (!panel.contains(document.activeElement)) panel.focus();
}

function trialBody(trial, data) {
  const look = lookOf(trial);
  const steps = data.steps ?? [];
  const context = { steps, checks: data.checks, instructions: load(`task-${trial.row}`) };
  const violation = (each) => block("violations", each.kind, [each.what ?? each.text, each.evidence].filter(Boolean).join("\n"));
  return text("div",
    text("p", badge(look, LOOKS[look][1]), " ", trial.reason !== look && [text("code", trial.reason), ": "], run.reasons[trial.reason]),
    trialFacts(trial, data),
    !run.private && (data.has_detail || trial.outcome !== "passed" || steps.some((step) => step.held)) && privateNote(data),
    data.damaged && text("p.note.error", "Some of this trial's files are missing or damaged. Run bench integrity."),
    section("Violations", data.violations.map(violation)),
    section("Denials", data.denials.map((each) => block("errors", joined(each.control, each.detail), each.target))),
    section("What failed", trial.causes.map(({ kind, name }) => block("violations", kind, name))),
    section(data.judged ? "What the judge and the checks said" : "What the checks printed", data.detail && block("", "", data.detail)),
    steps.map((step, place) => stepParts(step, place, context)));
}

function privateNote({ judged }) {
  const what = judged ? "The judge's reasons" : "What the checks printed";
  return text("div.note.private",
    text("p", `${what} may quote hidden data. To see it all, run this, and open the page that it writes:`),
    text("pre", privateCommand()));
}

function trialFacts(trial, data) {
  const counted = /^(item_\d+_kept|tests|tests_passed|tests_collected)$/;
  const others = Object.entries(data.facts).filter(([name, value]) => !counted.test(name) && value !== 0);
  return facts([
    ["Grade", grade(trial, data)],
    ["Assurance", `${data.assurance}, under ${data.isolation} isolation`],
    ["Time", `${fixed(data.seconds, 1)} s`],
    ["Agent", data.ending && joined(words(data.ending), data.exit_status != null && exitStatus(data.exit_status))],
    ["Usage", joined(data.usage.requests && count(data.usage.requests, "request"), spent(data.usage))],
    ["Reference", data.calibration && words(data.calibration).replace("reference ", "")],
    ["Checks", joined(...others.map(([name, value]) => `${words(name)} ${value}`))],
    ["Trace", text("code", data.trace)],
  ]);
}

function grade(trial, { score, facts }) {
  const items = Object.entries(facts).filter(([name]) => /^item_\d+_kept$/.test(name));
  const missed = items.filter(([, kept]) => !kept).map(([name]) => name.split("_")[1]);
  const tests = facts.tests ?? facts.tests_collected;
  return GRADES[trial.outcome] && joined(
    GRADES[trial.outcome], `score ${score}`,
    tests && `${number(facts.tests_passed ?? 0)} of ${count(tests, "test")} passed`,
    items.length && `${items.length - missed.length} of ${count(items.length, "checklist item")} kept`,
    missed.length && `missed item ${missed.join(", ")}`);
}
