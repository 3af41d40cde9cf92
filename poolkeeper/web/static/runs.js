// The list of runs, and the requests that wait for an admin.

import { call, refresh } from "./api.js";
import { $, badge, draw, make, when } from "./dom.js";
import { chosenRun } from "./run.js";

const LATEST = 8;
const MOST_UNFINISHED = 2000;
const MOST_SHOWN = 30;

let limit = LATEST;

export function setUpRuns() {
  $("#find-runs").oninput = () => showUpTo(LATEST);
}

function showUpTo(count) {
  limit = count;
  refresh();
}

export async function updateRuns(pool, me) {
  const list = async (query) => (await call(`runs?${new URLSearchParams({ pool, ...query })}`)).runs;
  const search = $("#find-runs").value.trim();
  const latest = await list({ limit, search });
  const unfinished = await list({ unfinished: true, limit: MOST_UNFINISHED });
  const requests = unfinished.filter((run) => run.state === "awaiting-approval").reverse();
  const started = unfinished.filter((run) => run.started);
  const queued = unfinished.filter((run) => !run.started && !requests.includes(run)).reverse();
  const ended = latest.filter((run) => !unfinished.some((each) => each.id === run.id));

  $("#approvals").hidden = !requests.length;
  draw($("#approvals .list"), capped(requests, (run) => request(run, me)));
  const open = [started, queued].flatMap((runs) => capped(runs, item)).filter(Boolean);
  const items = search ? latest.map(item) : [...open, ...ended.map(item)];
  const none = make("p.quiet", search ? "No run matches." : "Nothing has run yet.");
  const older = make("button", { name: "older", onclick: () => showUpTo(limit + MOST_SHOWN) }, "Older runs");
  draw($("#runs .list"), make("div.scrolls", items.length ? items : none, latest.length === limit && older));
}

function capped(runs, show) {
  const more = runs.length - MOST_SHOWN;
  return [...runs.slice(0, MOST_SHOWN).map(show), more > 0 && make("p.quiet", `and ${more.toLocaleString()} more`)];
}

const link = (run) => ({ href: `#run-${run.id}`, name: `run-${run.id}`, ariaCurrent: run.id === chosenRun() });

function item(run) {
  return make(
    "a.item",
    link(run),
    make("div.heading", make("code", run.title), badge(run.state)),
    make("div.quiet", `Run ${run.id} · ${run.by} · `, when(run.created)),
  );
}

/** It leads to the plan, since that is what is approved. */
function request(run, me) {
  return make(
    "div.item.heading",
    make(
      "div",
      make("code", run.title),
      make("div.quiet", run.by, run.reason && `: ${run.reason}`, " · expires ", when(run.expires)),
    ),
    make("a.button", link(run), me.role === "admin" && run.by !== me.name ? "Review" : "View"),
  );
}
