// Planned losses of power: those that are coming, what users are told, and those that are past.

import { useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { badge, Card, dated, quiet, when } from "../parts.js";
import { requestButton } from "../request.js";
import { counted, cut } from "../wording.js";
import { RunList } from "./runs.js";

export function Outages() {
  /** @type {import("../answers.js").Answer<Api.Outages>} */
  const coming = useAnswer(inPool("outages"));
  /** @type {import("../answers.js").Answer<Api.Runs>} */
  const all = useAnswer(inPool("runs", { workflow: "outage" }));
  /** @type {import("../answers.js").Answer<Api.Notice>} */
  const notice = useAnswer(inPool("notice"), { rest: () => 2000 });
  const announced = new Set(coming.value?.outages.map(({ run }) => run.id));

  return html`
    <div class="columns">
      <div>
        <${Card} title="Announced outages" id="outages" aside=${requestButton("Announce an outage…", "outage")}>
          ${dated(coming, ({ outages }) => (outages.length ? outages.map(outage) : quiet("None is announced.")))}
        <//>
        <${Card} title="Other outages">
          ${dated(all, ({ runs }) => html`<${RunList} runs=${runs.filter(({ id }) => !announced.has(id))} most=${10} none="There are none." />`)}
        <//>
      </div>
      <${Card} title="What users are told">
        ${dated(notice, ({ work }) => (work.length ? work.slice(0, 5).map(announcement) : quiet("Nothing: no maintenance is planned.")))}
      <//>
    </div>`;
}

/** @param {Api.OutageView} outage */
function outage({ run, hosts, count, unlimited_until, vacate_at, close_at, start, end }) {
  const moments = [
    [unlimited_until, "Jobs with no time limit stop starting"],
    [vacate_at, "Jobs that can save their work may be vacated"],
    [close_at, "Jobs must have ended, and hosts shut down"],
    [start, "The power goes"],
    [end, "The power is back"],
  ].toSorted(([one], [other]) => Date.parse(one) - Date.parse(other));
  return html`
    <article class="outage">
      <div class="heading"><h3>${run.reason}</h3>${badge(run.state)}<a class="button" href="#run-${run.id}">Run ${run.id}</a></div>
      <p class="quiet">${counted(count, "host")}: ${cut(hosts)} · ${run.by}</p>
      <dl class="facts">
        ${moments.map(([time, text]) => html`<dt>${when(time)}</dt><dd>${text} ${new Date(time) < new Date() && badge("off", "passed")}</dd>`)}
      </dl>
    </article>`;
}

/** @param {Api.Announcement} announcement */
function announcement({ headline, meaning }) {
  return html`<p><b>${headline}</b></p>${quiet(meaning.join(" "))}`;
}
