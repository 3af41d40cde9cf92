// A form for each workflow. Nothing starts until its plan has been shown.

import { call } from "./api.js";
import { closeDialog, Field, given, openDialog } from "./dialog.js";
import { html } from "./html.js";
import { problem, useAttempt } from "./parts.js";
import { plan } from "./plan.js";
import { isAdmin, mayAsk, session } from "./session.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";
import { counted, inPageTerms } from "./wording.js";

/** @typedef {import("./dialog.js").Values} Values */
/** @typedef {{workflow: string, values: Values}} Draft */
/** @typedef {{draft: Draft, body: object, shown: Api.Preview, key: string}} Previewed */

const KEPT_ACROSS_WORKFLOWS = ["hosts", "except", "constraint", "reason", "at", "window"];
const NEVER_FOLDED = ["hosts", "reason"];

/** @param {string} workflow @returns {{description: string, properties: Record<string, import("./dialog.js").Option>, required: string[]}} */
export const schemaOf = (workflow) =>
  /** @type {any} */ (session.workflows.find(({ name }) => name === workflow)?.arguments);

/** A button that opens a workflow's form, partly filled in. @param {string} text @param {string} workflow @param {Values} values */
export function requestButton(text, workflow, values = {}, look = "", pool = session.pool) {
  const open = () => openDialog(html`<${RequestForm} first=${{ workflow, values }} pool=${pool} />`);
  return mayAsk() && html`<button type="button" class=${look} onClick=${open}>${text}</button>`;
}

/** @param {{first: Draft, pool: string}} props */
function RequestForm({ first, pool }) {
  const [draft, setDraft] = useState(first);
  const [last, setLast] = useState(/** @type {Previewed | null} */ (null));
  const { attempt, busy, refusal, forget } = useAttempt();
  const outcome = useRef(/** @type {HTMLElement | null} */ (null));
  const { description, properties, required } = schemaOf(draft.workflow);
  const previewed = last?.draft === draft ? last : null; // An edit withdraws it.

  // The focus goes here and not to Start, or a second Enter would start a plan that nobody has read.
  useLayoutEffect(() => {
    if (refusal) unfold();
    if (refusal || previewed) outcome.current?.focus();
    if (refusal) outcome.current?.lastElementChild?.scrollIntoView({ block: "nearest" });
  }, [previewed, refusal]);

  /** @param {Draft} edited */
  function edit(edited) {
    setDraft(edited);
    forget();
  }

  /** @param {{currentTarget: HTMLSelectElement}} event */
  function chooseWorkflow({ currentTarget }) {
    const kept = Object.entries(draft.values).filter(([name]) => KEPT_ACROSS_WORKFLOWS.includes(name));
    edit({ workflow: currentTarget.value, values: Object.fromEntries(kept) });
  }

  /** @param {SubmitEvent} event */
  function preview(event) {
    event.preventDefault();
    setLast(null);
    const body = { pool, workflow: draft.workflow, arguments: given(properties, draft.values) };
    // One key for each preview, so that pressing again after a lost answer makes no second run.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    attempt(async () => setLast({ draft, body, key, shown: await call("previews", { body }) }));
  }

  /** @param {Previewed} previewed */
  async function start({ body, shown, key }) {
    const run = await call("runs", {
      body: { ...body, previewed_hosts: shown.hosts },
      headers: { "Idempotency-Key": key },
    });
    closeDialog();
    location.hash = `run-${run.id}`;
  }

  /** @param {Values} change */
  const set = (change) => edit({ ...draft, values: { ...draft.values, ...change } });
  /** @param {string} name */
  const field = (name) =>
    html`<${Field} key=${name} name=${name} option=${properties[name]} value=${draft.values[name]} required=${required.includes(name)} set=${set} />`;
  const offered = Object.keys(properties).filter((name) => isAdmin() || !properties[name].contentMediaType);
  const { main = [], folded = [] } = Object.groupBy(offered, (name) =>
    [...NEVER_FOLDED, ...required].includes(name) ? "main" : "folded",
  );

  useLayoutEffect(() => {
    if (folded.some((name) => draft.values[name])) unfold();
  }, [draft.workflow]);

  // Preview keeps its place at the right, so that a double-click on it cannot land on Start.
  return html`
    <form id="request" onSubmit=${preview} onInvalidCapture=${unfold}>
      <h2 id="dialog-title">New request</h2>
      <div class="field">
        <label for="workflow">Workflow</label>
        <select id="workflow" value=${draft.workflow} onChange=${chooseWorkflow}>
          ${session.workflows.map(({ name }) => html`<option value=${name}>${name}</option>`)}
        </select>
      </div>
      <p class="quiet">${inPageTerms(description)}</p>
      <div id="fields" key=${draft.workflow}>
        ${main.map(field)}
        <details><summary>${counted(folded.length, "more option")}</summary><div class="options">${folded.map(field)}</div></details>
      </div>
      <div id="preview" tabindex="-1" ref=${outcome}>${previewed && planAndTime(previewed.shown)}${problem(refusal)}</div>
      <div class="row buttons">
        <button type="button" onClick=${closeDialog}>Close</button>
        ${
          previewed &&
          html`<button type="button" id="go" class="primary" disabled=${busy} onClick=${() => attempt(() => start(previewed))}>
            ${previewed.shown.needs_approval ? "Ask for approval" : "Start"}
          </button>`
        }
        <button key="preview" disabled=${busy}>Preview</button>
      </div>
    </form>`;
}

/** Nobody can mend a field that is folded away. */
function unfold() {
  document.querySelector("#fields details")?.setAttribute("open", "");
}

/** @param {Api.Preview} shown */
function planAndTime(shown) {
  const unhindered = shown.needs_approval
    ? "It begins once it is approved."
    : "It begins now, or when its hosts are free.";
  return html`
    <h3>The plan, for ${counted(shown.hosts.length, "host")}</h3>
    <p>${shown.delay ? `It begins by ${inPageTerms(shown.delay)}.` : unhindered}</p>
    ${plan(shown)}`;
}
