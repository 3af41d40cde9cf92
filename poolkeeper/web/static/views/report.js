// What ran in a span of time, what it cost, and what is held now.

import { adjust, linkTo } from "../address.js";
import { OLDEST_AT_FIRST, useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { badge, between, Card, dated, hostLink, quiet, table, when } from "../parts.js";
import { notes } from "../plan.js";
import { figure } from "../wording.js";

const SPANS = { "Last day": "", "Last week": "7d", "Last 30 days": "30d" };
const MOST_HOLDERS = 10;

/** @param {{params: import("../address.js").Params}} props */
export function Report({ params: { from, to } }) {
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function submit(event) {
    event.preventDefault();
    adjust({ from: event.currentTarget.from.value.trim(), to: event.currentTarget.to.value.trim() });
  }
  const span = `${from} ${to}`;
  return html`
    <div id="report" class="stack">
      <form class="card row filters" key=${span} onSubmit=${submit}>
        <label>From <input name="from" defaultValue=${from} placeholder="such as 7d or 2030-03-01" /></label>
        <label>To <input name="to" defaultValue=${to} placeholder="now" /></label>
        <button>Show</button>
        ${Object.entries(SPANS).map(([text, from]) => html`<a href=${linkTo("report", { from })}>${text}</a>`)}
      </form>
      <${Figures} key="figures ${span}" from=${from} to=${to} />
    </div>`;
}

/** @param {{from?: string, to?: string}} span */
function Figures({ from, to }) {
  const atFirst = inPool("report", { from, to, max_age: OLDEST_AT_FIRST });
  // Each answer has the schedds asked, so it is not renewed at every event.
  /** @type {import("../answers.js").Answer<Api.Report>} */
  const answer = useAnswer(inPool("report", { from, to }), { asksPool: true, rest: () => 30_000, atFirst });
  return dated(
    answer,
    (report) => html`
    <div class="halves">
      <${Card} title="Cost">
        ${quiet(html`From ${between(report.from, report.to)}`)}
        ${totals(report)}${notes(report.warnings)}
      <//>
      <${Card} title="Idle core-hours, by holder">${holders(report.idle_core_hours_by_holder)}<//>
    </div>
    <${Card} title="Runs">
      ${table(
        report.runs.toReversed(),
        {
          Run: (run) => html`<a href="#run-${run.id}">Run ${run.id}</a> <code>${run.title}</code>`,
          State: (run) => badge(run.state),
          By: (run) => run.by,
          Started: (run) => when(run.started),
          "Core-hours idle": (run) => figure(run.idle_core_hours),
          "Core-hours lost": (run) => figure(run.core_hours_lost),
          Vacated: (run) => figure(run.jobs_vacated),
          Evicted: (run) => figure(run.jobs_evicted),
        },
        { none: "Nothing ran." },
      )}
    <//>
    <${Card} title="Held now">
      ${table(
        report.holds,
        {
          Host: (hold) => hostLink(hold.host),
          By: (hold) => hold.owner,
          Why: (hold) => hold.reason,
          Since: (hold) => when(hold.since),
          Until: (hold) => when(hold.until),
        },
        { none: "No host is held." },
      )}
    <//>`,
  );
}

/** @param {Api.Report} report */
function totals(report) {
  const figures = {
    "core-hours idle": report.idle_core_hours,
    "core-hours lost": report.core_hours_lost,
    "jobs vacated": report.jobs_vacated,
    "jobs evicted": report.jobs_evicted,
  };
  return html`<ul class="totals">${Object.entries(figures).map(([name, value]) => html`<li><b>${figure(value)}</b> ${name}</li>`)}</ul>`;
}

/** @param {Record<string, number>} hours */
function holders(hours) {
  const largest = Object.entries(hours).toSorted(([, one], [, other]) => other - one);
  if (!largest.length) return quiet("No core was kept idle.");
  const rows = largest
    .slice(0, MOST_HOLDERS)
    .map(
      ([holder, each]) =>
        html`<dt>${holder}</dt><dd><meter value=${each} max=${largest[0][1]} aria-hidden="true" /> ${figure(each)}</dd>`,
    );
  return html`<dl class="facts">${rows}</dl>${largest.length > MOST_HOLDERS && quiet(`and ${largest.length - MOST_HOLDERS} more`)}`;
}
