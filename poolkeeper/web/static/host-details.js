// What runs on the chosen host, and what was done to it.

import { call } from "./api.js";
import { $, draw, make, when } from "./dom.js";
import { chosenHost } from "./hosts.js";

const EVENTS_SHOWN = 20;

export async function updateHostDetails(pool) {
  if (!chosenHost()) return;
  const { name, roles } = chosenHost();
  // Asked of an access point, it would list the whole queue.
  const running = roles.includes("STARTD") && !roles.includes("SCHEDD") && (await jobsOn(pool, name));
  const query = new URLSearchParams({ pool, limit: EVENTS_SHOWN });
  const { events } = await call(`hosts/${encodeURIComponent(name)}/history?${query}`);
  if (name !== chosenHost()?.name) return;
  draw($("#host-details > div"), running, list("History", events.map(event), "Nothing was done to it."));
}

async function jobsOn(pool, host) {
  try {
    const { jobs, warnings } = await call(`jobs?${new URLSearchParams({ pool, hosts: host, state: "running" })}`);
    return [list("Jobs", jobs.map(job), "None is listed."), warnings.map((warning) => make("p.problem", warning))];
  } catch (error) {
    return list("Jobs", [], `Unknown: ${error.message}`);
  }
}

const list = (title, lines, otherwise) => [
  make("h3", title),
  lines.length ? make("div.scrolls", { tabIndex: 0 }, lines) : make("p.quiet", otherwise),
];

const job = ({ since, access_point, id, owner, command }) =>
  make("div.event", when(since), make("span", make("b", owner), ` ${access_point}#${id} `, make("code", command)));

const event = ({ time, text, by, run }) =>
  make("div.event", when(time), make("span", text, by && ` (${by})`, run && [" · ", make("a", { href: `#run-${run}` }, `run ${run}`)]));
