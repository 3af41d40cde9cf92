// A run over time: a bar for each host, and a plot of its cores.

import { html } from "../html.js";
import { Card, dated, hostLink, quiet, TIME_OF_DAY, when } from "../parts.js";
import { counted } from "../wording.js";
import { CoresPlot } from "./cores-plot.js";

const PHASES = ["draining", "down", "proving", "back", "failed"];

/** @param {{answer: import("../answers.js").Answer<Api.Course>}} props */
export function Course({ answer }) {
  if (!answer.value?.hosts.length && !answer.problem) return null;
  const legend = PHASES.map((phase) => html`<span><i class="phase" data-phase=${phase} />${phase}</span>`);
  return html`
    <div class="halves">
      <${Card} title="Timeline" id="course" aside=${html`<div class="row legend">${legend}</div>`}>${dated(answer, bars)}<//>
      <${Card} title="Cores of its hosts" id="cores">
        ${dated(answer, ({ cores }) =>
          cores.idle.length
            ? html`<${CoresPlot} cores=${cores} />`
            : quiet("There is no reading yet. One is taken every 30 seconds."),
        )}
      <//>
    </div>`;
}

/** @param {Api.Course} course */
function bars({ start, end, hosts, left_out }) {
  /** @param {number} seconds */
  const share = (seconds) => `${(100 * seconds) / Math.max(end - start, 0.001)}%`;
  /** @param {Api.Span} span */
  const said = (span) => `${span.phase} from ${TIME_OF_DAY.format(span.start * 1000)}`;
  /** @param {Api.Span} span */
  const piece = (span) =>
    html`<i class="phase" data-phase=${span.phase} title=${said(span)} style=${{ left: share(span.start - start), width: share(span.end - span.start) }} />`;
  const rows = hosts.map(
    ({ name, spans }) => html`
      <li key=${name}>${hostLink(name)}<div role="img" aria-label=${spans.map(said).join(", ")}>${spans.map(piece)}</div></li>`,
  );
  return html`
    <ul class="course">${rows}</ul>
    <div class="axis quiet">${when(start * 1000, true)}${when(end * 1000, true)}</div>
    ${left_out > 0 && quiet(`and ${counted(left_out, "more host")}. Those that failed or changed last are shown.`)}`;
}
