// The small components that every view is made of.

import { linkTo } from "./address.js";
import { refresh } from "./answers.js";
import { messageOf } from "./api.js";
import { html } from "./html.js";
import { useState } from "./vendor/hooks.js";
import { figure, inPageTerms, shortName } from "./wording.js";

/** @typedef {import("./vendor/preact.js").ComponentChildren} Children */

export const CLOCK = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, CLOCK);
const TO_THE_SECOND = new Intl.DateTimeFormat(undefined, { ...CLOCK, second: "2-digit" });
const IN_FULL = new Intl.DateTimeFormat(undefined, {
  weekday: "short",
  day: "numeric",
  month: "short",
  year: "numeric",
  ...CLOCK,
});

/** In the browser's zone, and with the date unless it is today. @param {string | number | null | undefined} time */
export function when(time, toTheSecond = false) {
  if (!time) return null;
  const moment = new Date(time);
  const isToday = moment.toDateString() === new Date().toDateString();
  return timeAs(isToday ? (toTheSecond ? TO_THE_SECOND : TIME_OF_DAY) : IN_FULL, moment);
}

/** Both ends have their dates, since a bare time would be read as on the other's day. @param {string[]} ends */
export function between(...ends) {
  const [start, end] = ends.map((time) => timeAs(IN_FULL, new Date(time)));
  return html`${start} to ${end}`;
}

/** @param {Intl.DateTimeFormat} format @param {Date} moment */
const timeAs = (format, moment) =>
  html`<time datetime=${moment.toISOString()} title=${moment.toString()}>${format.format(moment)}</time>`;

/** @param {string} state */
export const badge = (state, text = state.replaceAll("-", " ")) => html`<span class="badge ${state}">${text}</span>`;
/** @param {number} number */
export const runLink = (number) => html`<a href="#run-${number}">run ${number}</a>`;
/** @param {string} host */
export const hostLink = (host) => html`<a href=${linkTo("hosts", { host })}>${shortName(host)}</a>`;
/** @param {Children} text */
export const quiet = (text) => html`<p class="quiet">${text}</p>`;
/** @param {string | undefined} text */
export const problem = (text) => text && html`<p class="problem" role="alert">${inPageTerms(text)}</p>`;

/**
 * What `children` makes of an answer, with its age whenever it could not be renewed.
 * @template T
 * @param {import("./answers.js").Answer<T>} answer
 * @param {(value: T) => Children} show
 */
export function dated({ value, asOf, problem }, show) {
  const age = value && html` What you see is as of ${when(asOf, true)}.`;
  return html`
    ${problem ? html`<p class="problem age" role="status">${inPageTerms(problem)}${age}</p>` : null}
    ${value ? show(value) : !problem && html`<p class="quiet asking">Asking…</p>`}`;
}

/** @param {{title: string, id?: string, aside?: Children, children: Children}} props */
export function Card({ title, id, aside, children }) {
  return html`
    <section class="card" id=${id} aria-label=${title}>
      <div class="heading"><h2>${title}</h2>${aside}</div>
      ${children}
    </section>`;
}

/** The first `most` items, and a button for more if there are any. @template T @param {T[]} items @param {number} most */
export function useFirst(items, most) {
  const [times, setTimes] = useState(1);
  const shown = items.slice(0, most * times);
  const more = html`
    <button type="button" class="more" onClick=${() => setTimes(times * 4)}>
      Show more (${figure(items.length - shown.length)} left)
    </button>`;
  return /** @type {const} */ ([shown, shown.length < items.length && more]);
}

/**
 * `columns` makes a row's cell under each heading. On a phone, each row is a block.
 * @template T
 * @param {{rows: T[], columns: Record<string, (row: T) => Children>, none?: string, most?: number}} props
 */
function Table({ rows, columns, none, most = 25 }) {
  const [shown, more] = useFirst(rows, most);
  if (!rows.length) return none && quiet(none);
  /** @param {T} row */
  const cells = (row) => Object.entries(columns).map(([name, cell]) => html`<td data-label=${name}>${cell(row)}</td>`);
  return html`
    <table>
      <thead><tr>${Object.keys(columns).map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
      <tbody>${shown.map((row) => html`<tr>${cells(row)}</tr>`)}</tbody>
    </table>
    ${more}`;
}

/** @template T @param {T[]} rows @param {Record<string, (row: T) => Children>} columns @param {{none?: string, most?: number}} [settings] */
export const table = (rows, columns, settings) => html`<${Table} rows=${rows} columns=${columns} ...${settings} />`;

/** `attempt` does something that may be refused, and `refusal` then says why. */
export function useAttempt() {
  const [state, setState] = useState({ busy: false, refusal: "" });
  /** @param {() => Promise<unknown>} work */
  async function attempt(work) {
    setState({ busy: true, refusal: "" });
    const refusal = await work().then(() => "", messageOf);
    setState({ busy: false, refusal });
    refresh();
  }
  return { ...state, attempt, forget: () => setState({ busy: false, refusal: "" }) };
}
