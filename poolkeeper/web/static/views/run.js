// One run: where its hosts stand, when it may end, and what it waits for.

import { useAnswer } from "../answers.js";
import { html } from "../html.js";
import { badge, Card, dated, hostLink, problem, quiet, table, useAttempt, when } from "../parts.js";
import { notes, plan } from "../plan.js";
import { capital, counted, cut, figure, inPageTerms } from "../wording.js";
import { commands, skipButton } from "./run-commands.js";
import { Course } from "./run-course.js";

/** @typedef {ReturnType<typeof useAttempt>} Steering */

const FEW_HOSTS = 128;

/** @param {{number: number}} props */
export function Run({ number }) {
  /** @type {import("../answers.js").Answer<Api.Timeline>} */
  const answer = useAnswer(`runs/${number}/timeline`, { asksPool: true }); // For a request, the plan is made again.
  const run = answer.value?.run; // Until it is known, it is taken to be running, so that all is asked at once.
  const isLarge = Object.values(answer.value?.tally ?? {}).reduce((sum, count) => sum + count, 0) > FEW_HOSTS;
  // A forecast has the schedds list the jobs on all the run's hosts. One that names none is soon out of date.
  const rest = (/** @type {Api.Forecast} */ { jobs }) => (isLarge ? (jobs.length ? 60_000 : 5000) : 1000);
  /** @type {import("../answers.js").Answer<Api.Forecast>} */
  const forecast = useAnswer((!run || run.state === "running") && `runs/${number}/forecast`, { asksPool: true, rest });
  /** @type {import("../answers.js").Answer<Api.Course>} */
  const course = useAnswer((!run || Boolean(run.started)) && `runs/${number}/course`);
  const steering = useAttempt();

  return html`
    <div id="run" class="stack">
      ${dated(
        answer,
        (timeline) => html`
        ${summary(timeline, forecast, steering)}
        ${timeline.run.started && html`<${Course} answer=${course} />`}
        ${forecast.value?.jobs.length ? jobs(forecast.value) : null}
        ${timeline.run.started ? progress(timeline, steering) : html`<${Card} title="The plan">${plan(timeline)}<//>`}
        <details class="card"><summary>Events</summary>${timeline.events.map(event)}</details>`,
      )}
    </div>`;
}

/** @param {Api.Timeline} timeline @param {import("../answers.js").Answer<Api.Forecast>} forecast @param {Steering} steering */
function summary(timeline, forecast, steering) {
  const { run, tally } = timeline;
  const counts = Object.entries(tally).map(([state, count]) => badge(state, `${figure(count)} ${state}`));
  return html`
    <section class="card" id="summary" aria-label="Summary">
      <div class="heading">
        <h2>Run ${run.id} <code>${run.title}</code></h2>
        ${badge(run.state)}
        <div class="row">${commands(timeline, steering)}</div>
      </div>
      <p class="quiet">
        ${run.by}${run.reason && `: ${run.reason}`} · ${when(run.created)}
        ${run.approved_by && ` · approved by ${run.approved_by}`}${run.ended && html` · ended ${when(run.ended)}`}
      </p>
      ${run.title.includes("…") && html`<details><summary>The request in full</summary><code>${JSON.stringify(timeline.arguments)}</code></details>`}
      ${problem(steering.refusal)}
      ${run.status && html`<p>${capital(inPageTerms(run.status))}</p>`}
      ${run.state === "running" && html`<div id="forecast">${dated(forecast, expectedEnd)}</div>`}
      ${run.started && html`<div class="row">${counts}</div>`}
    </section>`;
}

/** @param {Api.Forecast} forecast */
function expectedEnd({ ends, basis }) {
  return html`<p><b>${ends ? html`Forecast end: ${when(ends)}.` : "Its end is unknown."}</b> <span class="quiet">${basis}</span></p>`;
}

/** @param {Api.Timeline} timeline @param {Steering} steering */
function progress({ run, rows, stages, left_out, notes: remarks }, steering) {
  const hosts = table(
    rows,
    {
      Hosts: (row) =>
        html`<b>${cut(row.hosts)}</b>${row.count > 1 && html`<div class="quiet">${counted(row.count, "host")}</div>`}`,
      Steps: (row) => track(row, stages),
      State: (row) => badge(row.state),
      Detail: (row) => html`${standing(row, stages)} ${skipButton(run, row, steering)}`,
    },
    { most: 40 },
  );
  return html`
    <${Card} title="Where each host stands" id="lanes">
      ${hosts}${left_out > 0 && quiet(`and ${counted(left_out, "more host")}`)}${notes(remarks)}
    <//>`;
}

/** @param {Api.AlikeHosts} row @param {Api.StageView[]} stages */
function track(row, stages) {
  /** @param {number} stage @param {number} step */
  function stateOf(stage, step) {
    const ahead = stage - row.stage || step - row.step;
    return row.state === "done" || ahead < 0 ? "done" : ahead === 0 ? row.state : "pending";
  }
  const cells = row.stages.flatMap((stage) => {
    const { title, steps } = stages[stage];
    return steps.map((name, step) => ({ state: stateOf(stage, step), title: `${title}: ${name}` }));
  });
  const label = `${cells.filter(({ state }) => state === "done").length} of ${cells.length} done`;
  return html`<div class="track" role="img" aria-label=${label}>${cells.map(({ state, title }) => html`<i class=${state} title=${title} />`)}</div>`;
}

/** A failure may quote a site's command, so its words are left alone. @param {Api.AlikeHosts} row @param {Api.StageView[]} stages */
function standing(row, stages) {
  if (row.state === "done") return row.since && html`<span class="quiet">at ${when(row.since)}</span>`;
  const step = `${row.state === "active" ? "" : "not finished: "}${stages[row.stage].steps[row.step]}`;
  const text = ["waiting", "pending"].includes(row.state)
    ? `for ${inPageTerms(row.why) || "its turn"}`
    : row.why || step;
  return html`${text}${row.since && html`<span class="quiet"> · since ${when(row.since)}</span>`}`;
}

/** @param {Api.Forecast} forecast */
function jobs({ jobs, jobs_left_out }) {
  return html`
    <${Card} title="Jobs that it waits for" id="waits">
      ${table(
        jobs,
        {
          Job: (job) => job.id,
          Owner: (job) => job.owner,
          Host: (job) => hostLink(job.host),
          Cores: (job) => job.cpus,
          Started: (job) => when(job.started),
          "Ends by": (job) => when(job.ends) ?? "no declared end",
        },
        { most: 10 },
      )}
      ${jobs_left_out > 0 && quiet(`and ${counted(jobs_left_out, "more job")}, which end no later`)}
    <//>`;
}

/** @param {Api.EventView} event */
function event({ time, hosts, text }) {
  return html`<div class="event">${when(time, true)}<span><b>${cut(hosts.join())}</b> ${text}</span></div>`;
}
