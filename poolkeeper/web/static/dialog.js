// The page's one dialog, and the fields of a form in it, which are made from JSON Schema.

import { html } from "./html.js";
import { problem, useAttempt } from "./parts.js";
import { useState } from "./vendor/hooks.js";
import { render } from "./vendor/preact.js";
import { inPageTerms, labelOf } from "./wording.js";

/** @typedef {{type?: string, description: string, default?: any, enum?: string[], examples?: string[], contentMediaType?: string}} Option */
/** @typedef {Record<string, string | boolean>} Values */

const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
dialog.addEventListener("close", () => dialog.open || render(null, dialog));

/** @param {import("./parts.js").Children} form */
export function openDialog(form) {
  render(null, dialog);
  render(form, dialog);
  dialog.showModal();
}

export const closeDialog = () => dialog.close();

/** @param {{name: string, option: Option, required?: boolean, value?: string | boolean, set: (values: Values) => void}} props */
export function Field({ name, option, required, value, set }) {
  const isTick = option.type === "boolean";
  const shared = {
    id: `field-${name}`,
    "aria-describedby": `help-${name}`,
    onInput: (/** @type {{currentTarget: HTMLInputElement}} */ { currentTarget }) =>
      set({ [name]: isTick ? currentTarget.checked : currentTarget.value }),
  };
  const label = html`<label for=${shared.id}>${labelOf(name)}</label>`;
  const help = html`<small id="help-${name}">${inPageTerms(option.description)}</small>`;
  if (isTick) {
    const tick = html`<input type="checkbox" checked=${value ?? option.default} ...${shared} />`;
    return html`<div class="field"><div class="tick">${tick}${label}</div>${help}</div>`;
  }
  return html`<div class="field">${label}${control(name, option, value, { ...shared, required })}${help}</div>`;
}

/** @param {string} name @param {Option} option @param {unknown} value @param {object} shared */
function control(name, option, value, shared) {
  if (option.enum) {
    const choices = [...(option.default === undefined ? [""] : []), ...option.enum];
    const options = choices.map((each) => html`<option value=${each}>${each}</option>`);
    return html`<select value=${value ?? option.default ?? ""} ...${shared}>${options}</select>`;
  }
  const typed = { ...shared, value: value ?? "", spellcheck: false, autocapitalize: "off" };
  if (option.contentMediaType || (option.type === "array" && name !== "hosts")) {
    return html`<textarea rows="2" placeholder="one on each line" ...${typed} />`;
  }
  const example = option.examples?.length ? `such as ${option.examples.join(" or ")}` : "";
  return html`<input placeholder=${String(option.default ?? example)} ...${typed} />`;
}

/** As on the command line, only what was given is sent, as text. @param {Record<string, Option>} options @param {Values} values */
export function given(options, values) {
  const entries = Object.entries(values).flatMap(([name, value]) => {
    const typed = typeof value === "string" ? value.trim() : value;
    if (!(name in options) || typed === "" || typed === options[name].default) return [];
    const isList = options[name].type === "array";
    return [[name, isList ? `${typed}`.split("\n").filter((line) => line.trim()) : typed]];
  });
  return Object.fromEntries(entries);
}

/**
 * A form that needs no preview. `send` is given what was filled in.
 * @param {{title: string, about: string, verb: string, options: Record<string, Option>, required?: string[], send: (body: object) => Promise<unknown>}} props
 */
export function ShortForm({ title, about, verb, options, required = [], send }) {
  const [values, setValues] = useState(/** @type {Values} */ ({}));
  const { attempt, busy, refusal } = useAttempt();
  /** @param {Values} change */
  const set = (change) => setValues({ ...values, ...change });
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    attempt(() => send(given(options, values)).then(closeDialog));
  }
  return html`
    <form onSubmit=${submit}>
      <h2 id="dialog-title">${title}</h2>
      <p class="quiet">${about}</p>
      ${Object.entries(options).map(
        ([name, option]) =>
          html`<${Field} ...${{ name, option, set }} value=${values[name]} required=${required.includes(name)} />`,
      )}
      ${problem(refusal)}
      <div class="row buttons">
        <button type="button" onClick=${closeDialog}>Close</button>
        <button class="primary" disabled=${busy}>${verb}</button>
      </div>
    </form>`;
}
