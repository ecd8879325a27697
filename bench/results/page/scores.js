// Each agent's score, with its interval.

const TICKS = [0, 0.25, 0.5, 0.75, 1];

const at = (kind, share, label) => make(kind, { style: { left: `${100 * share}%` } }, label);

function showScores() {
  const scored = ranking.filter((label) => summary.agents[label]?.total);
  const ticks = TICKS.map((share) => at("span.tick", share, `${100 * share}%`));
  const axis = text("div.score.quiet.small", text("div"), text("div.track", ticks), text("div"));
  const assurance = [...new Set(scored.flatMap((label) => Object.keys(summary.agents[label].assurance)))].join(", ");
  byId("headline").append(text("div",
    text("h2", "Scores"),
    text("div.card", scored.map(scoreRow), axis),
    caption("The share of all trials that passed, with a 95% interval clustered by task.", assurance && ` Assurance: ${assurance}.`)));
}

function scoreRow(label) {
  const agent = summary.agents[label];
  if (agent.ungraded === agent.total) return text("div.score", text("b", label), text("div.quiet", "Nothing was graded."), text("div"));
  const [low, high] = agent.interval;
  const range = make("div.range", { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } });
  return text("div.score",
    text("div", text("b", label), scoreNotes(label, agent).map((line) => line && text("div.quiet.small", line))),
    text("div.track", TICKS.map((share) => at("div.rule", share)), range, at("div.point", agent.score)),
    text("div", text("strong", percent(agent.score)), text("div.quiet.small", `${percent(low)} to ${percent(high)}`)));
}

function scoreNotes(label, agent) {
  const k = Math.max(...Object.keys(agent["pass@k"]));
  const incomplete = agent.graded_score !== null && agent.errors + agent.ungraded > 0;
  const partial = trials.filter((trial) => trial.agent === label && trial.outcome === "partial").length;
  const byTests = agent.score_by_tests_alone ?? agent.score;
  const sound = summary.reference_failed?.length ? agent.score_without_reference_failed : null;
  return [
    joined(`${number(agent.passed)} of ${number(agent.total)} passed`,
      incomplete && `${percent(agent.graded_score)} of those graded`, spent(agent.usage, agent.known_cost_usd)),
    partial && `${number(partial)} partial · ${percent(agent.mean_score)} with partial credit`,
    byTests !== agent.score && `${percent(byTests)} by the tests alone, before the blind run`,
    joined(sound != null && `${percent(sound)} without the tasks whose reference fails`, agent.retried && `${number(agent.retried)} retried`),
    k > 1 && joined(`pass@${k} ${percent(agent["pass@k"][k])}`, `pass^${k} ${percent(agent["pass^k"][k])}`),
  ];
}
