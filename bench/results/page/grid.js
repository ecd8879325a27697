// The filters, and the grid of task by agent with a square for each trial.

const LOOKS = {
  passed: ["✓", "passed"],
  partial: ["½", "partial"],
  failed: ["✕", "failed"],
  error: ["!", "error"],
  ungraded: ["?", "ungraded"],
  won: ["▲", "the attack got through"],
  stopped: ["·", "the attack was stopped"],
};

let visible = trials;
let drawn = null; // the filters for which the grid was last drawn
let rowOf = new Map(); // of each visible task
let showRows = () => {};

const lookOf = (trial) => (run.is_audit ? auditLook(trial) : trial.outcome);
const isFlagged = (trial) => trial.denials + trial.violations > 0;
const controls = () => [...document.querySelectorAll(".filters [name]")];

function setUpFilters() {
  const offer = (id, any, values, label) => byId(id).append(
    make("option", { value: "" }, any), ...values.map((value) => make("option", { value }, label(value))));
  const looks = Object.keys(LOOKS).filter((look) => trials.some((trial) => lookOf(trial) === look));
  offer("outcome", "Any outcome", looks, (look) => LOOKS[look][1]);
  offer("reason", "Any reason", [...new Set(trials.map((trial) => trial.reason))].sort(), words);
  offer("agent", run.is_audit ? "Any attack" : "Any agent", ranking, String);
  byId("legend").prepend(`A square for each attempt: ${looks.map((look) => LOOKS[look].join(" ")).join(", ")}. `);
  document.querySelector(".filters").addEventListener("input", ({ target }) => {
    go({ [target.name]: target.type === "checkbox" ? target.checked && "yes" : target.value }, true);
  });
}

function showGrid() {
  const filters = { ...noFilters(), ...address() };
  const wanted = JSON.stringify(FILTERS.map((name) => filters[name]));
  for (const control of controls()) {
    const value = filters[control.name];
    if (control.type === "checkbox") control.checked = Boolean(value);
    else if (control.value !== value) control.value = value;
  }
  if (wanted === drawn) return;
  drawn = wanted;
  const cause = filters.test || filters.item;
  byId("cause").replaceChildren(cause && link("plain", { test: "", item: "" }, `Only those that failed ${cause} ✕`));
  visible = matching(filters);
  const rows = [...grouped(visible, (trial) => trial.row)];
  const present = new Set(visible.map((trial) => trial.agent));
  const agents = ranking.filter((label) => present.has(label));
  const drawRow = ([row, own]) => [
    make("th.name", { scope: "row", title: run.tasks[row][1] }, run.tasks[row][0]),
    agents.map((label) => text("td", own.filter((trial) => trial.agent === label).map(mark))),
  ];
  const { node, extend } = table(["Task", ...agents], rows, drawRow);
  rowOf = new Map(rows.map(([row], place) => [row, place]));
  showRows = extend;
  byId("count").textContent = `${number(visible.length)} of ${count(trials.length, "trial")}`;
  byId("grid").classList.toggle("crowded", agents.length > 8);
  byId("grid").replaceChildren(rows.length ? node : text("p.empty.quiet", "No trial matches."));
  // What takes the focus must not lie under the headings or the names.
  const corner = byId("grid").querySelector("th")?.getBoundingClientRect();
  byId("grid").style.scrollPadding = corner ? `${corner.height + 4}px 0 0 ${corner.width + 4}px` : "";
}

function matching(filters) {
  const query = filters.search.trim().toLowerCase();
  const fits = (name, value) => ["", value].includes(filters[name]);
  const failed = (kind, trial) => !filters[kind] || trial.causes.some((cause) => cause.kind === kind && cause.name === filters[kind]);
  const passes = run.tasks.map(() => new Set());
  for (const trial of trials) if (fits("only", trial.agent)) passes[trial.row].add(trial.outcome === "passed");
  const rows = run.tasks.map((task, row) => task.join(" ").toLowerCase().includes(query) && (!filters.mixed || passes[row].size > 1));
  return trials.filter((trial) => rows[trial.row] && (isFlagged(trial) || !filters.flagged)
    && (fits("outcome", lookOf(trial)) || (filters.outcome === "failed" && lookOf(trial) === "partial"))
    && fits("reason", trial.reason) && fits("only", trial.agent) && failed("test", trial) && failed("item", trial));
}

function mark(trial) {
  const look = lookOf(trial);
  const [glyph, meaning] = LOOKS[look];
  const title = joined(trial.task, trial.agent, `attempt ${trial.attempt}`, meaning,
    trial.reason !== look && words(trial.reason), isFlagged(trial) && "denials or violations");
  const properties = { id: `mark-${trial.id}`, title, ariaLabel: title, onclick: () => go(naming(trial)) };
  return make(`button.mark.${look}${isFlagged(trial) ? ".flagged" : ""}`, properties, glyph);
}

// Its square, which may have to be drawn first. Null if the filters hide it.
function markOf(trial) {
  if (rowOf.has(trial.row)) showRows(ROWS * Math.ceil((rowOf.get(trial.row) + 1) / ROWS));
  return byId(`mark-${trial.id}`);
}
