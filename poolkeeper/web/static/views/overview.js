// The first screen: is anything wrong, and does anything need me?

import { linkTo } from "../address.js";
import { useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { problemsOf } from "../health.js";
import { html } from "../html.js";
import { badge, Card, dated, hostLink, quiet, useFirst, when } from "../parts.js";
import { requestButton } from "../request.js";
import { isAdmin, session } from "../session.js";
import { counted, cut, figure, inPageTerms } from "../wording.js";
import { comingWindows } from "./calendar.js";
import { countByState, staleness, stateBar, useStatus } from "./host-states.js";
import { RunList, useUnfinishedRuns } from "./runs.js";

/** @typedef {import("../parts.js").Children} Children */
/** @typedef {{label: Children, what: Children, detail?: Children, action?: Children}} Item */

const HOSTS_NAMED = 6;

/** The most urgent first, each with the state whose look it has, and its label. @type {Record<Api.Concern["kind"], [string, string]>} */
const KINDS = {
  failed: ["failed", "failed"],
  "hosts-failed": ["failed", "hosts failed"],
  rule: ["failed", "rule stopped"],
  "not-mended": ["needs-a-person", "needs a person"],
  approval: ["awaiting-approval", "to approve"],
  "left-offline": ["offline", "left offline"],
  paused: ["paused", "paused"],
  "pool-off": ["off", "pool off"],
  frozen: ["freeze", "frozen"],
};

/** @param {{health: import("../health.js").Health}} props */
export function Overview({ health }) {
  /** @type {import("../answers.js").Answer<Api.Attention>} */
  const attention = useAnswer(inPool("attention"));
  const status = useStatus();
  const runs = useUnfinishedRuns();
  /** @type {import("../answers.js").Answer<Api.Windows>} */
  const windows = useAnswer(inPool("windows"), { rest: () => 5000 });

  const ofHosts = status.value ? hostItems(status.value) : [];
  const items = [...concernItems(attention.value?.concerns ?? []), ...ofHosts];
  const isAllKnown = [attention, status].every((each) => each.value && !each.problem);
  const [shown, more] = useFirst(items, 20);

  return html`
    <div class="columns">
      <div>
        <section id="attention" class="card" aria-label="What needs a person">
          ${verdict(items.length, problemsOf(health).length > 0, isAllKnown)}
          ${dated(attention, () => html`<ul class="items">${shown.map(item)}</ul>${more}`)}
        </section>
        <${Card} title="Hosts" id="host-counts" aside=${status.asOf && html`<span class="quiet">as of ${when(status.asOf, true)}</span>`}>
          ${dated(status, ({ hosts }) => hostCounts(hosts))}
        <//>
        <${Card} title="Under way and queued" id="open-runs" aside=${html`<a href="#runs">All runs</a>`}>
          ${dated(runs, (value) => html`<${RunList} runs=${inOrderOfWork(value.runs)} most=${8} none="No run is under way." />`)}
        <//>
      </div>
      <div>
        <${Card} title="poolkeeper's health" id="parts">
          <dl class="facts">
            ${Object.entries(health).map(
              ([part, { state, text }]) =>
                html`<dt>${part}</dt><dd>${badge(state)} <span class="quiet">${state === "up" && text}</span></dd>`,
            )}
          </dl>
        <//>
        <${Card} title="Coming windows" aside=${html`<a href="#calendar">Calendar</a>`}>
          ${dated(windows, (value) => comingWindows(value, runs.value?.runs ?? []))}
        <//>
      </div>
    </div>`;
}

/** All is well only if all is known. @param {number} count @param {boolean} isImpaired @param {boolean} isAllKnown */
function verdict(count, isImpaired, isAllKnown) {
  if (count) return html`<h2 class="verdict waiting">${counted(count, "thing")} to look at</h2>`;
  if (isImpaired) return html`<h2 class="verdict failed">poolkeeper is impaired</h2>`;
  if (!isAllKnown) return html`<h2 class="verdict unknown">Not known yet whether all is well</h2>`;
  return html`<h2 class="verdict done">Nothing is wrong, and nothing needs you</h2>`;
}

/** @param {Item} item */
function item({ label, what, detail, action }) {
  return html`<li class="concern">${label}<div><div>${what}</div><div class="quiet">${detail}</div></div>${action}</li>`;
}

/** @param {Api.Concern[]} concerns */
function concernItems(concerns) {
  const order = Object.keys(KINDS);
  const failed = new Set(concerns.filter(({ kind }) => kind === "failed").map(({ run }) => run?.id));
  return concerns
    .filter(({ kind, run }) => !(kind === "left-offline" && failed.has(run?.id))) // Its status says so.
    .toSorted((one, other) => order.indexOf(one.kind) - order.indexOf(other.kind))
    .map((concern) => ({ label: badge(...KINDS[concern.kind]), ...describe(concern) }));
}

/** @param {string} href @param {string} text */
const linkButton = (href, text = "View") => html`<a class="button" href=${href}>${text}</a>`;

/** @param {Api.Concern} concern @returns {Omit<Item, "label">} */
function describe({ kind, text, run, rule, hosts }) {
  if (rule) return { what: cut(text, 300), action: linkButton(linkTo("rules", { name: rule })) };
  if (kind === "pool-off") return { what: `${text}.`, action: requestButton("Start…", "start") };
  if (!run) return { what: inPageTerms(text), action: linkButton("#calendar") };
  const what = html`Run ${run.id} <code>${run.title}</code>`;
  if (kind !== "approval") {
    return {
      what,
      detail: hosts ? cut(hosts) : cut(inPageTerms(run.status), 300),
      action: linkButton(`#run-${run.id}`),
    };
  }
  // It leads to the plan, since that is what is approved.
  const action = linkButton(`#run-${run.id}`, isAdmin() && run.by !== session.me.name ? "Review" : "View");
  return { what, action, detail: html`${run.by}${run.reason && `: ${run.reason}`} · expires ${when(run.expires)}` };
}

/** A host that a run has taken down is not in trouble for being unreachable. @param {Api.Status} status @returns {Item[]} */
function hostItems({ hosts, warnings }) {
  const isLost = (/** @type {Api.HostStatus} */ host) => ["unreachable", "unknown"].includes(host.state);
  const troubled = hosts.filter((host) => !host.run && (isLost(host) || host.problem));
  const byState = Map.groupBy(troubled, (host) => (isLost(host) ? host.state : "problem"));
  const ofHosts = [...byState].map(([state, alike]) => ({
    label: badge(state),
    what: html`${counted(alike.length, "host")}: ${alike.slice(0, HOSTS_NAMED).map(({ name }, index) => [index > 0 && ", ", hostLink(name)])}${alike.length > HOSTS_NAMED && ", …"}`,
    detail: [...new Set(alike.map((host) => host.problem).filter(Boolean))].slice(0, 3).join("; "),
    action: linkButton(linkTo("hosts", { state })),
  }));
  const others = warnings.filter((text) => !text.startsWith("The pool is frozen")); // That is among the concerns.
  return [...others.map((text) => ({ label: badge("problem", "pool"), what: inPageTerms(text) })), ...ofHosts];
}

/** @param {Api.HostStatus[]} hosts */
function hostCounts(hosts) {
  const jobs = hosts.reduce((sum, host) => sum + host.running_jobs, 0);
  const chips = countByState(hosts).map(
    ([state, count]) =>
      html`<a class="chip ${state}" href=${linkTo("hosts", { state })}><b>${figure(count)}</b> ${state}</a>`,
  );
  return html`${stateBar(hosts)}<div class="row">${chips}</div>${quiet(`${counted(hosts.length, "host")}, running ${counted(jobs, "job")}.`)}${staleness(hosts)}`;
}

/** @param {Api.RunView[]} runs */
function inOrderOfWork(runs) {
  const going = runs.filter((run) => ["running", "queued"].includes(run.state));
  return going.toSorted((one, other) => Number(!one.started) - Number(!other.started) || one.id - other.id);
}
