// A plan, as it is read before it is started or approved.

import { html } from "./html.js";
import { table } from "./parts.js";
import { counted, cut, figure, inPageTerms, shortName } from "./wording.js";

const MOST_NAMES = 2000;

/** @param {string[]} texts */
export const notes = (texts) =>
  texts.map((text) => html`<p class=${text.startsWith("It would fail") ? "problem" : "note"}>${inPageTerms(text)}</p>`);

/** @param {{stages: Api.StageView[], notes: string[], jobs: Api.JobInTheWay[]}} shown */
export function plan(shown) {
  const stages = shown.stages.length
    ? html`<ol class="plan">${shown.stages.map(stage)}</ol>`
    : html`<p>There is nothing to do.</p>`;
  return html`${notes(shown.notes)}${shown.jobs.length > 0 && jobsInTheWay(shown.jobs)}${stages}`;
}

/** @param {Api.StageView} stage */
function stage({ title, hosts, limit, steps }) {
  return html`
    <li>
      <b>${title}</b> <code>${cut(hosts, MOST_NAMES)}</code>${limit && ` (${limit})`}
      <ul class="quiet">${steps.map((step) => html`<li>${inPageTerms(step)}</li>`)}</ul>
    </li>`;
}

/** @param {Api.JobInTheWay[]} jobs */
function jobsInTheWay(jobs) {
  const vacated = jobs.filter((job) => job.vacated).length;
  return html`
    <details class="jobs">
      <summary>List all ${counted(jobs.length, "job")}: ${figure(vacated)} to be vacated</summary>
      ${table(
        jobs,
        {
          Job: (job) => job.id,
          Owner: (job) => job.owner,
          Host: (job) => shortName(job.host),
          "It is": (job) => (job.vacated ? "vacated" : "left to run"),
        },
        { most: 100 },
      )}
    </details>`;
}
