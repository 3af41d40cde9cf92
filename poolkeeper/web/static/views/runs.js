// Every run that is kept, to page through and search.

import { boundTo } from "../address.js";
import { useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { badge, Card, dated, quiet, useFirst, when } from "../parts.js";
import { session } from "../session.js";
import { useState } from "../vendor/hooks.js";
import { cut, inPageTerms } from "../wording.js";

const PAGE = 20;
const MOST_LISTED = 10_000;
const TYPING = 200;

/** @returns {import("../answers.js").Answer<Api.Runs>} */
export const useUnfinishedRuns = () => useAnswer(inPool("runs", { unfinished: true, limit: MOST_LISTED }));

/** @param {{params: import("../address.js").Params}} props */
export function Runs({ params }) {
  const [limit, setLimit] = useState(PAGE);
  const { search, host, workflow } = params;
  /** @type {import("../answers.js").Answer<Api.Runs>} */
  const answer = useAnswer(inPool("runs", { search, host, workflow, limit }), { after: search || host ? TYPING : 0 });
  const none = search || host || workflow ? "No run matches." : "Nothing has run yet.";
  const older = html`<button type="button" class="more" onClick=${() => setLimit(Math.min(MOST_LISTED, limit * 2))}>Older runs</button>`;
  return html`
    <${Card} title="Runs" id="runs">
      <div class="row filters">
        <label>Find <input type="search" maxlength="200" placeholder="Person, reason, state or YYYY-MM-DD" ...${boundTo(params, "search")} /></label>
        <label>On host <input type="search" placeholder="Name or range" ...${boundTo(params, "host")} /></label>
        <div class="row">
          <label for="kind">Kind</label>
          <select id="kind" ...${boundTo(params, "workflow")}>
            <option value="">any</option>
            ${session.workflows.map(({ name }) => html`<option value=${name}>${name}</option>`)}
          </select>
        </div>
      </div>
      ${dated(answer, ({ runs }) => html`<${RunList} runs=${runs} most=${MOST_LISTED} none=${none} />${runs.length === limit && limit < MOST_LISTED && older}`)}
    <//>`;
}

/** @param {{runs: Api.RunView[], most: number, none: string}} props */
export function RunList({ runs, most, none }) {
  const [shown, more] = useFirst(runs, most);
  return runs.length ? html`<ul class="items">${shown.map(item)}</ul>${more}` : quiet(none);
}

/** @param {Api.RunView} run */
function item(run) {
  return html`
    <li key=${run.id}>
      <a class="item" href="#run-${run.id}">
        <div class="heading"><span>Run ${run.id} <code>${run.title}</code></span>${badge(run.state)}</div>
        <div class="quiet">
          ${when(run.created)} · ${run.by}${run.reason && `: ${cut(run.reason)}`}${run.status && ` · ${cut(inPageTerms(run.status))}`}
        </div>
      </a>
    </li>`;
}
