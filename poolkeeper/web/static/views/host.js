// One host: its holds, its jobs, the rules that apply to it, and what was done to it.

import { adjust, linkTo } from "../address.js";
import { useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { badge, dated, problem, quiet, runLink, useFirst, when } from "../parts.js";
import { requestButton } from "../request.js";
import { ageOf, counted, inPageTerms } from "../wording.js";
import { jobsOf } from "./host-states.js";

const EVENTS_SHOWN = 20;
const AFTER = 150; // An arrow key that is held down passes many hosts.

/** @param {{listed: Api.HostStatus}} props */
export function HostPanel({ listed }) {
  const { name } = listed;
  const path = `hosts/${encodeURIComponent(name)}`;
  /** @type {import("../answers.js").Answer<Api.RunningJobs>} */
  const jobs = useAnswer(listed.roles.includes("STARTD") && inPool(`${path}/jobs`), { asksPool: true, after: AFTER });
  // The list may have only the collector's word, which can be minutes old. Then the host itself is asked.
  /** @type {import("../answers.js").Answer<Api.Status>} */
  const asked = useAnswer(Boolean(listed.as_of) && inPool("hosts", { hosts: name }), { asksPool: true, after: AFTER });
  /** @type {import("../answers.js").Answer<Api.Compliance>} */
  const rules = useAnswer(inPool("rules"), { after: AFTER });
  /** @type {import("../answers.js").Answer<Api.Events>} */
  const history = useAnswer(inPool(`${path}/history`, { limit: EVENTS_SHOWN }), { after: AFTER });

  const host = (!asked.problem && asked.value?.hosts[0]) || listed;
  const facts = [
    jobsOf(host),
    host.version,
    host.roles.join(", ").toLowerCase(),
    ...host.groups.map((each) => `@${each}`),
  ];
  const hosts = { hosts: name };
  return html`
    <section id="host" class="card" aria-label=${name}>
      <div class="heading">
        <h2>${name}</h2>${badge(host.state)}
        <button type="button" aria-label="Close the host's panel" onClick=${() => adjust({ host: "" })}>×</button>
      </div>
      <p class="quiet">${facts.filter(Boolean).join(" · ")}${host.ends && html` · empty by ${when(host.ends)}`}</p>
      ${host.as_of && quiet(html`The collector last heard from it at ${when(host.as_of, true)}, ${ageOf(host.as_of)} ago.`)}
      ${host.run && html`<p>In ${runLink(host.run)}: ${host.maintenance}</p>`}
      ${host.queue && html`<p>Its queue: ${host.queue}</p>`}
      ${problem(host.problem)}
      <div class="row">
        ${requestButton("Take offline…", "offline", hosts)}
        ${host.holds.length > 0 && requestButton("Put online…", "online", hosts)}
        ${host.roles.includes("STARTD") && requestButton("Prove…", "prove", hosts)}
        ${requestButton("Reboot…", "reboot", hosts)}
      </div>
      <h3>Holds</h3>
      ${host.holds.length ? host.holds.map(hold) : quiet("Nobody holds it.")}
      ${host.roles.includes("STARTD") && html`<h3>Jobs</h3>${dated(jobs, (value) => html`<${Jobs} jobs=${value.jobs} host=${host} />`)}`}
      <h3>Rules</h3>
      ${dated(rules, (value) => rulesOn(name, value.rules))}
      <div class="heading"><h3>History</h3><a href=${linkTo("runs", { host: name })}>Its runs</a></div>
      ${dated(history, ({ events }) => (events.length ? events.map(event) : quiet("Nothing was done to it.")))}
    </section>`;
}

/** @param {Api.HoldView} hold */
function hold({ reason, owner, since, until }) {
  return html`<p>${reason} <span class="quiet">(${owner}, since ${when(since)}${until && html`, until ${when(until)}`})</span></p>`;
}

/** @param {{jobs: Api.RunningJob[], host: Api.HostStatus}} props */
function Jobs({ jobs, host }) {
  const [shown, more] = useFirst(jobs, 10);
  const untold = host.running_jobs - jobs.length;
  const lines = shown.map(
    ({ id, owner, cpus, started, ends }) => html`
      <div class="event">
        ${when(started)}
        <span><b>${owner}</b> ${id} · ${counted(cpus, "core")}${ends && html` · ends by ${when(ends)}`}</span>
      </div>`,
  );
  if (untold > 0) return html`${lines}${more}${quiet(`No access point tells of ${counted(untold, "job")} here.`)}`;
  return jobs.length ? html`${lines}${more}` : quiet("No access point tells of any.");
}

/** @param {string} host @param {Api.RuleView[]} rules */
function rulesOn(host, rules) {
  const lines = rules.flatMap(({ name, hosts, unknown }) =>
    [...hosts, ...unknown.map((each) => ({ ...each, state: "unknown" }))]
      .filter((each) => each.name === host)
      .map(
        ({ state, why }) =>
          html`<p><a href=${linkTo("rules", { name })}>${name}</a> ${badge(state)} ${inPageTerms(why)}</p>`,
      ),
  );
  return lines.length ? lines : quiet("No rule finds fault with it.");
}

/** @param {Api.EventView} event */
function event({ time, text, by, run }) {
  return html`<div class="event">${when(time)}<span>${text}${by && ` (${by})`}${run && html` · ${runLink(run)}`}</span></div>`;
}
