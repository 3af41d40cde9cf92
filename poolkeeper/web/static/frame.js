// What is around every view: the menu, the account, and the banner that says what is down.

import { useAddress } from "./address.js";
import { signOut, withQuery } from "./api.js";
import { problemsOf, useHealth } from "./health.js";
import { html } from "./html.js";
import { badge } from "./parts.js";
import { requestButton } from "./request.js";
import { session } from "./session.js";
import { useLayoutEffect, useRef } from "./vendor/hooks.js";
import { Calendar } from "./views/calendar.js";
import { Hosts } from "./views/hosts.js";
import { Outages } from "./views/outages.js";
import { Overview } from "./views/overview.js";
import { Report } from "./views/report.js";
import { Rules } from "./views/rules.js";
import { Run } from "./views/run.js";
import { Runs } from "./views/runs.js";

const MENU = [
  { view: "", title: "Overview", View: Overview },
  { view: "hosts", title: "Hosts", View: Hosts },
  { view: "runs", title: "Runs", View: Runs },
  { view: "rules", title: "Rules", View: Rules },
  { view: "outages", title: "Outages", View: Outages },
  { view: "calendar", title: "Calendar", View: Calendar },
  { view: "report", title: "Report", View: Report },
];

export const brand = html`<a class="brand" href="#"><img src=${import.meta.resolve("./icon.svg")} alt="" width="22" height="22" />poolkeeper</a>`;

export function Frame() {
  const { view, params } = useAddress();
  const health = useHealth();
  const number = Number(view.match(/^run-(\d+)$/)?.[1]);
  const chosen = MENU.find((each) => each.view === (number ? "runs" : view)) ?? MENU[0];
  const [title, View] = number ? [`Run ${number}`, Run] : [chosen.title, chosen.View];
  const problems = problemsOf(health);
  const state = problems.length ? "impaired" : health.Server.state === "up" ? "live" : "connecting";

  const heading = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    // The keyboard and a screen reader start again from the new view, unless the page has only just loaded.
    if (document.title !== "poolkeeper") heading.current?.focus();
    document.title = `${title} · ${session.pool} · poolkeeper`;
  }, [title]);

  return html`
    <header>
      ${brand}
      <nav aria-label="Views">
        ${MENU.map((each) => html`<a href="#${each.view}" aria-current=${each === chosen ? "page" : null}>${each.title}</a>`)}
      </nav>
      <div class="row account">
        ${session.me.pools.length > 1 && poolMenu(chosen.view)}
        <span id="live" role="status">${badge(state)}</span>
        <span class="quiet" title=${session.me.role}>${session.me.name}</span>
        ${requestButton("New request", "offline", {}, "primary")}
        <button type="button" onClick=${signOut}>Sign out</button>
      </div>
    </header>
    <main>
      <h1 class="unseen" tabindex="-1" ref=${heading}>${title}</h1>
      <div id="health" role="alert">${problems.map((text) => html`<p class="problem">${text}</p>`)}</div>
      <${View} key=${title} params=${params} health=${health} number=${number} />
    </main>`;
}

/** @param {string} view */
function poolMenu(view) {
  /** @param {{currentTarget: HTMLSelectElement}} event */
  const go = (event) => location.assign(`${withQuery("", { pool: event.currentTarget.value })}#${view}`);
  const options = session.me.pools.map((name) => html`<option>${name}</option>`);
  return html`<select aria-label="Pool" value=${session.pool} onChange=${go}>${options}</select>`;
}
