// The run's data, and the helpers that every part of the page uses.

const ROWS = 200; // drawn at a time, so that a large run stays quick

const byId = (id) => document.getElementById(id);
const load = (id) => JSON.parse(byId(id)?.textContent ?? "null");
const number = (value) => value.toLocaleString("en-US");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const words = (name) => String(name).replaceAll("_", " ");
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const percent = (share) => `${fixed(100 * share, 1)}%`;
const dollars = (cost) => `$${fixed(cost, cost < 1 ? 4 : 2)}`;

// Rounds as the terminal does: an exact half goes to the even digit, where toFixed would go up.
function fixed(value, places) {
  const exact = value.toFixed(places + 30);
  return /[02468]50{29}$/.test(exact) ? exact.slice(0, -30) : value.toFixed(places);
}

function spent(usage, known) {
  const tokens = (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);
  const cost = usage.cost_usd != null ? dollars(usage.cost_usd) : known && `over ${dollars(known)}`;
  return joined(tokens && count(tokens, "token"), cost);
}

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const run = load("overview");
const summary = run.summary;
const hiddenCauses = load("hidden-causes").map(([kind, name]) => ({ kind, name }));

// The agents from the best score down. An audit's attacks are no contest, and keep their order.
const scoreOf = (label) => (run.is_audit ? 0 : summary.agents[label]?.score ?? -1);
const ranking = [...run.labels].sort((a, b) => scoreOf(b) - scoreOf(a));
const ranks = new Map(ranking.map((label, rank) => [label, rank]));

const trials = load("trials")
  .map(([row, agent, attempt, outcome, reason, score, denials, violations, causes], id) => ({
    id, row, attempt, reason, denials, violations,
    task: run.tasks[row][0],
    agent: run.labels[agent],
    outcome: outcome === "failed" && score > 0 ? "partial" : outcome,
    causes: causes.map((place) => hiddenCauses[place]),
  }))
  .sort((a, b) => a.row - b.row || ranks.get(a.agent) - ranks.get(b.agent) || a.attempt - b.attempt);
const trialsOfTask = grouped(trials, (trial) => trial.task);

// The one way in which anything gets onto the page. Strings become text nodes, never markup.
function make(kind, properties, ...children) {
  const [tag, ...classes] = kind.split(".");
  const { style, ...rest } = properties ?? {};
  const node = Object.assign(document.createElement(tag), { className: classes.join(" ") }, rest);
  Object.assign(node.style, style);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const text = (kind, ...children) => make(kind, null, ...children);
const badge = (tone, label = words(tone)) => text(`span.badge.${tone}`, label);
const caption = (...children) => text("p.caption.quiet.small", children);
const block = (tone, label, content) => text(`div.block.${tone}`, label && text("p", label), content && text("pre", content));
const section = (name, ...content) => content.flat(Infinity).some(Boolean) && [text("h4", name), content];

function facts(pairs) {
  return text("dl", pairs.filter(([, value]) => value).map(([name, value]) => [text("dt", name), text("dd", value)]));
}

// Appends the items a batch at a time. Gives the button for more, and a function that shows at least so many.
function batched(parent, items, draw, noun, size = ROWS) {
  const more = make("button.plain.more", { onclick: showMore });
  function extend(wanted) {
    parent.append(...items.slice(parent.children.length, wanted).map(draw));
    const left = items.length - parent.children.length;
    more.textContent = count(left, `more ${noun}`);
    more.hidden = !left;
  }
  function showMore() {
    const first = parent.children.length;
    extend(first + size);
    parent.children[first].querySelector("a, button, summary")?.focus();
  }
  extend(size);
  return { more, extend };
}

// A table with a row for each task. Its headings and its first column stay in view.
function table(headings, rows, draw) {
  const body = text("tbody");
  const { more, extend } = batched(body, rows, (row) => text("tr", draw(row)), "task");
  const head = text("thead", text("tr", headings.map((name) => make("th", { scope: "col" }, text("span", name)))));
  return { node: text("div", text("table", head, body), more), extend };
}
