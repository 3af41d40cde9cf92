// One run: its hosts along its steps, what each waits for, and the commands that steer it.

import { call, refresh } from "./api.js";
import { $, badge, capital, counted, cut, draw, make, reporting, when } from "./dom.js";

// Names that fold into no range can fill 100 kB.
const HOSTS_IN_A_LINE = 150;
const HOSTS_IN_A_PLAN = 2000;

const problem = make("p.problem", { role: "alert" });
const head = make("div");
const body = make("div");
const log = make("div");
const events = make("details", make("summary", "Events"), log);
$("#run").append(head, problem, body, events);

export const chosenRun = () => Number(location.hash.match(/^#run-(\d+)$/)?.[1]);
let drawn;

export async function updateRun(me) {
  const number = chosenRun();
  if (number !== drawn) {
    drawn = number;
    [head, body, log, problem].forEach((part) => part.replaceChildren());
  }
  $("#run").hidden = !number;
  if (!number) return;
  const timeline = await call(`runs/${number}/timeline`);
  if (number === chosenRun()) drawRun(timeline, me);
}

function drawRun({ run, arguments: given, stages, notes, rows, tally, left_out, events }, me) {
  const approval = run.approved_by && ` · approved by ${run.approved_by}`;
  draw(
    head,
    make(
      "div.heading",
      make("h2", `Run ${run.id} `, make("code", run.title)),
      badge(run.state),
      make("div.row", verbs(run, rows, me).map((verb) => command(run, verb)), make("a.button", { href: "#", name: "close" }, "Close")),
    ),
    make("p.quiet", run.by, run.reason && `: ${run.reason}`, " · ", when(run.created), approval),
    run.title.includes("…") && make("p.note.scrolls", make("code", JSON.stringify(given))),
    make("p", run.status && capital(run.status)),
  );
  const maySkip = me.role === "admin" && ["running", "paused", "failed"].includes(run.state) && !run.ended;
  const lanes = make("table", make("tbody", rows.map((row) => lane(run, row, stages, maySkip))));
  const counts = Object.entries(tally).map(([state, count]) => make(`span.badge.${state}`, `${count.toLocaleString()} ${state}`));
  draw(
    body,
    run.started ? [make("div.row.tally", counts), make("div.scrolls", { tabIndex: 0 }, lanes), noted(notes)] : plan(stages, notes),
    run.started && left_out > 0 && make("p.quiet", `and ${counted(left_out, "more host")}`),
  );
  const line = (event) =>
    make("div.event", when(event.time), make("span", event.hosts.map((hosts) => make("b", cut(hosts, HOSTS_IN_A_LINE), " ")), event.text));
  draw(log, make("div.scrolls", { tabIndex: 0 }, events.map(line)));
}

/** What is worth offering. The server decides what is allowed. */
function verbs(run, rows, me) {
  const workIsLeft = rows.some(({ state }) => !["done", "skipped"].includes(state));
  const own = run.by === me.name;
  const possible = {
    "awaiting-approval": own ? ["cancel"] : ["approve", "deny"],
    queued: ["pause", "cancel"],
    running: ["pause", "cancel"],
    paused: ["resume", "cancel"],
    failed: workIsLeft ? ["retry", "cancel"] : ["cancel"],
  };
  const allowed = (verb) => me.role === "admin" || (me.role === "operator" && own && ["pause", "cancel"].includes(verb));
  return (possible[run.state] ?? []).filter(allowed);
}

function command(run, verb, host) {
  const onclick = () => {
    if (verb === "cancel" && !confirm(`Cancel run ${run.id}, ${run.title}?`)) return;
    if (verb === "skip" && !confirm(`Let run ${run.id} go on without ${cut(host, HOSTS_IN_A_PLAN)}?`)) return;
    const body = verb === "approve" ? { plan_version: run.plan_version } : { host };
    reporting(problem, () => call(`runs/${run.id}/${verb}`, { body })).then(refresh);
  };
  // The value makes a new plan redraw the button, which would otherwise approve the old one.
  const settings = { name: `${verb} ${host ?? ""}`, value: run.plan_version, onclick };
  return make(verb === "approve" ? "button.primary" : "button", settings, capital(verb));
}

function lane(run, row, stages, maySkip) {
  const stateOf = (stage, step) => {
    if (!row.stages.includes(stage)) return "none";
    const ahead = stage - row.stage || step - row.step;
    return row.state === "done" || ahead < 0 ? "done" : ahead === 0 ? row.state : "pending";
  };
  const track = stages.map(({ title, steps }, stage) => {
    const cells = steps.map((name, step) => make(`i.${stateOf(stage, step)}`, { title: `${title}: ${name}` }));
    return [cells, make("i.gap")];
  });
  const waits = ["waiting", "pending"].includes(row.state);
  const step = `${row.state === "active" ? "" : "not finished: "}${stages[row.stage].steps[row.step]}`;
  const stuck = ["failed", "absent", "waiting"].includes(row.state);
  return make(
    "tr",
    make("th", { scope: "row" }, make("div", cut(row.hosts, HOSTS_IN_A_LINE)), row.count > 1 && make("div.quiet", counted(row.count, "host"))),
    make("td", make("div.track", { ariaHidden: true }, track)),
    make("td", badge(row.state)),
    make(
      "td",
      row.state !== "done" && (waits ? `for ${row.why || "its turn"}` : row.why || step),
      row.since && make("span.quiet", row.state === "done" ? "at " : " · since ", when(row.since)),
    ),
    make("td", maySkip && stuck && command(run, "skip", row.hosts)),
  );
}

const noted = (notes) => notes.map((note) => make("p.note", note));

export function plan(stages, notes) {
  const item = ({ title, hosts, limit, steps }) =>
    make("li", make("b", title), hosts && [" ", make("code", cut(hosts, HOSTS_IN_A_PLAN))], limit && ` (${limit})`, make("ul.quiet", steps.map((step) => make("li", step))));
  return [stages.length ? make("ol.plan", stages.map(item)) : make("p", "There is nothing to do."), noted(notes)];
}
