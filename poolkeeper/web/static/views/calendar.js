// Windows, freezes and outages, a month at a time.

import { linkTo } from "../address.js";
import { useAnswer } from "../answers.js";
import { call, inPool } from "../api.js";
import { openDialog, ShortForm } from "../dialog.js";
import { html } from "../html.js";
import { badge, between, Card, dated, problem, quiet, runLink, TIME_OF_DAY, useAttempt, when } from "../parts.js";
import { isAdmin, session } from "../session.js";
import { useUnfinishedRuns } from "./runs.js";

/** @typedef {{kind: "window" | "freeze" | "outage", name: string, start: number, end: number, run?: number, frozen?: boolean}} Entry */

const MOST_IN_A_DAY = 4;
const WEEKDAY = new Intl.DateTimeFormat(undefined, { weekday: "short" });
const MONTH = new Intl.DateTimeFormat(undefined, { month: "long", year: "numeric" });

/** @param {{params: import("../address.js").Params}} props */
export function Calendar({ params }) {
  const typed = new Date(`${params.month}-01T00:00`);
  const day = /^\d{4}-\d\d$/.test(params.month ?? "") && typed.getTime() ? typed : new Date();
  /** @param {number} months */
  const monthAfter = (months) => new Date(day.getFullYear(), day.getMonth() + months);
  /** @param {Date} first */
  const linkToMonth = (first) =>
    linkTo("calendar", { month: `${first.getFullYear()}-${`${first.getMonth() + 1}`.padStart(2, "0")}` });
  const first = monthAfter(0);

  /** @type {import("../answers.js").Answer<Api.Windows>} */
  const month = useAnswer(inPool("windows", { from: first.toISOString(), to: monthAfter(1).toISOString() }));
  /** @type {import("../answers.js").Answer<Api.Outages>} */
  const outages = useAnswer(inPool("outages"));
  /** @type {import("../answers.js").Answer<Api.Windows>} */
  const coming = useAnswer(inPool("windows"));
  const runs = useUnfinishedRuns();

  const paging = html`
    <div class="row">
      <a class="button" href=${linkToMonth(monthAfter(-1))}>Earlier</a>
      <a class="button" href="#calendar">Today</a>
      <a class="button" href=${linkToMonth(monthAfter(1))}>Later</a>
    </div>`;
  return html`
    <div class="columns">
      <${Card} title=${MONTH.format(first)} id="calendar" aside=${paging}>
        ${problem(outages.problem && `Outages may be missing. ${outages.problem}`)}
        ${dated(month, (value) => grid(first, entriesOf(value, outages.value?.outages ?? [])))}
      <//>
      <div>
        <${Card} title="Freeze" id="freeze">${dated(coming, ({ freeze }) => html`<${Freeze} freeze=${freeze} />`)}<//>
        <${Card} title="Coming windows" id="windows">${dated(coming, (value) => comingWindows(value, runs.value?.runs ?? []))}<//>
      </div>
    </div>`;
}

/** @param {Api.Windows} answer @param {Api.OutageView[]} outages @returns {Entry[]} */
function entriesOf({ windows, freeze }, outages) {
  /** @param {{start: string, end: string}} each */
  const times = ({ start, end }) => ({ start: Date.parse(start), end: Date.parse(end) });
  /** @type {Entry[]} */
  const entries = outages.map((each) => ({ kind: "outage", name: each.run.reason, run: each.run.id, ...times(each) }));
  if (freeze)
    entries.push({
      kind: "freeze",
      name: freeze.reason,
      start: Date.now(),
      end: freeze.until ? Date.parse(freeze.until) : Infinity,
    });
  for (const each of windows) {
    entries.push({
      kind: each.freeze ? "freeze" : "window",
      name: each.name,
      frozen: freezesOver(each, freeze).length > 0,
      ...times(each),
    });
  }
  return entries;
}

/** @param {Api.OpeningView} opening @param {Api.FreezeView | null} declared */
function freezesOver({ freeze, frozen_by, start, end }, declared) {
  const isCovered =
    declared &&
    !freeze &&
    new Date(end) > new Date() &&
    (!declared.until || new Date(start) < new Date(declared.until));
  return isCovered ? [...frozen_by, declared.by] : frozen_by;
}

/** @param {Date} first @param {Entry[]} entries */
function grid(first, entries) {
  /** @param {number} number */
  const dayOf = (number) => new Date(first.getFullYear(), first.getMonth(), number);
  const length = new Date(first.getFullYear(), first.getMonth() + 1, 0).getDate();
  const days = Array.from({ length }, (_, index) => {
    const [day, next] = [dayOf(index + 1), dayOf(index + 2)];
    const own = entries.filter(({ start, end }) => start < next.getTime() && end > day.getTime());
    const isToday = day.toDateString() === new Date().toDateString();
    return html`
      <li class=${own.length ? "" : "free"} aria-current=${isToday ? "date" : null} style=${{ gridColumnStart: day.getDay() || 7 }}>
        <div class="quiet">${WEEKDAY.format(day)} <b>${day.getDate()}</b></div>
        <div>
          ${own.slice(0, MOST_IN_A_DAY).map((each) => entry(each, day, next))}
          ${own.length > MOST_IN_A_DAY && quiet(`and ${own.length - MOST_IN_A_DAY} more`)}
        </div>
      </li>`;
  });
  return html`<ol class="month">${days}</ol>${!entries.length && quiet("Nothing is planned in this month.")}`;
}

/** @param {Entry} entry @param {Date} day @param {Date} next */
function entry({ kind, name, start, end, run, frozen }, day, next) {
  const from = start > day.getTime() ? TIME_OF_DAY.format(start) : "";
  const to = end < next.getTime() ? TIME_OF_DAY.format(end) : "";
  const hours = from && to ? `${from}–${to}` : (from && `from ${from}`) || (to && `to ${to}`) || "all day";
  return html`
    <div class="entry" data-kind=${kind}>
      <b>${run ? html`<a href="#run-${run}">${name}</a>` : name}</b>
      <div>${frozen ? "frozen window" : kind}, ${hours}</div>
    </div>`;
}

/** The next opening of each window, and what will run in it. @param {Api.Windows} answer @param {Api.RunView[]} unfinished */
export function comingWindows({ windows, problems, freeze: declared }, unfinished) {
  const items = [...Map.groupBy(windows, ({ name }) => name).values()].map(([next]) => {
    const freezes = freezesOver(next, declared);
    const waiting = unfinished.filter((run) => run.window === next.name);
    const own = next.run ? html`Runs <code>${next.run}</code>` : "Starts no run of its own";
    return html`
      <li class="item">
        <div class="heading"><b>${next.name}</b>${next.freeze && badge("freeze")}${new Date(next.start) < new Date() && badge("now")}</div>
        <div class="quiet">${between(next.start, next.end)}</div>
        ${!next.freeze && html`<div>${own}${freezes.length > 0 && `, but nothing runs while it is frozen by ${freezes.join(", ")}`}.</div>`}
        ${waiting.slice(0, 5).map((run) => html`<div>Asked for: <code>${run.title}</code> (${runLink(run.id)}, ${run.state.replace("-", " ")})</div>`)}
        ${waiting.length > 5 && html`<a href=${linkTo("runs", { search: next.name })}>and ${waiting.length - 5} more</a>`}
      </li>`;
  });
  return html`${problems.map(problem)}${items.length ? html`<ul class="items">${items}</ul>` : quiet("None is planned.")}`;
}

/** @param {{freeze: Api.FreezeView | null}} props */
function Freeze({ freeze }) {
  const { attempt, refusal } = useAttempt();
  const thaw = () => confirm(`Thaw pool ${session.pool}?`) && attempt(() => call(inPool("thaw"), { body: {} }));
  const state = freeze
    ? html`<p>${badge("freeze", "frozen")} ${freeze.reason} <span class="quiet">(${freeze.by}, until ${when(freeze.until) ?? "it is thawed"})</span></p>`
    : quiet("Nobody has declared one.");
  const button = html`<div class="row"><button type="button" onClick=${freeze ? thaw : askToFreeze}>${freeze ? "Thaw" : "Freeze now…"}</button></div>`;
  return html`${state}${problem(refusal)}${isAdmin() && button}`;
}

function askToFreeze() {
  const options = {
    reason: { description: "Why, for your colleagues." },
    until: { description: "By default, until it is thawed.", examples: ["4h", "friday 17:00"] },
  };
  openDialog(html`
    <${ShortForm} title="Freeze pool ${session.pool}" verb="Freeze" options=${options} required=${["reason"]}
      about="It stops all rules, windows and disruptive runs, from now."
      send=${(/** @type {object} */ body) => call(inPool("freeze"), { body })} />`);
}
