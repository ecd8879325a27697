// The address holds the filters and the open trial, by name. So a link, a reload, Back and Forward all show the same.

const FILTERS = ["search", "outcome", "reason", "only", "flagged", "mixed", "test", "item"];

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const naming = (trial) => ({ task: trial?.task, agent: trial?.agent, attempt: trial?.attempt });
const noFilters = () => Object.fromEntries(FILTERS.map((name) => [name, ""]));

function href(changes) {
  const fields = Object.entries({ ...address(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(fields)}`;
}

function addressedTrial() {
  const { task, agent, attempt } = address();
  return trialsOfTask.get(task)?.find((trial) => trial.agent === agent && String(trial.attempt) === attempt);
}

// A new entry in the history, or with `replace` the same one.
function go(changes, replace = false) {
  rememberPlace();
  history[replace ? "replaceState" : "pushState"](null, "", href(changes));
  showAddress();
  rememberPlace();
}

// Its address is made anew before each use, since the filters may have changed.
function link(kind, changes, ...children) {
  const refresh = (event) => { event.currentTarget.href = href(changes); };
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    if (!changes.task) byId("trials-heading").scrollIntoView();
  }
  return make(`a.${kind}`, { href: href(changes), onclick, onpointerenter: refresh, onfocus: refresh }, children);
}

function rememberPlace() {
  const grid = byId("grid");
  const rows = grid.querySelector("tbody")?.rows.length ?? 0;
  history.replaceState({ rows, page: scrollY, grid: [grid.scrollLeft, grid.scrollTop], trial: byId("trial").scrollTop }, "");
}

function restorePlace() {
  const place = history.state;
  showAddress();
  if (!place) return;
  showRows(place.rows);
  byId("grid").scrollTo(...place.grid);
  byId("trial").scrollTop = place.trial;
  scrollTo(0, place.page);
}

function followAddress() {
  let timer;
  history.scrollRestoration = "manual";
  addEventListener("popstate", restorePlace);
  addEventListener("beforeunload", rememberPlace);
  // Browsers limit how often a page may write to its history.
  addEventListener("scroll", () => { clearTimeout(timer); timer = setTimeout(rememberPlace, 150); }, true);
  restorePlace();
}
