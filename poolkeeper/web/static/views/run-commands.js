// The buttons that steer a run. Only those that would do something are offered.

import { call } from "../api.js";
import { openDialog, ShortForm } from "../dialog.js";
import { html } from "../html.js";
import { requestButton, schemaOf } from "../request.js";
import { isAdmin, mayAsk, session } from "../session.js";
import { capital, cut } from "../wording.js";

/** @typedef {import("./run.js").Steering} Steering */

/** @param {Api.Timeline} timeline @param {Steering} steering */
export function commands(timeline, steering) {
  const { run, amendable, can_be_undone, hosts } = timeline;
  return html`
    ${verbs(timeline).map((verb) => button(run, verb, steering))}
    ${isAdmin() && amendable.length > 0 && html`<button type="button" onClick=${() => amend(timeline)}>Amend…</button>`}
    ${can_be_undone && requestButton("Undo…", "undo", { run: `${run.id}` }, "", run.pool)}
    ${run.started && run.ended && hosts && requestButton("Prove…", "prove", { hosts }, "", run.pool)}`;
}

/** @param {Api.RunView} run @param {Api.AlikeHosts} row @param {Steering} steering */
export function skipButton(run, row, steering) {
  const isOpen = ["running", "paused", "failed"].includes(run.state) && !run.ended;
  return (
    isAdmin() &&
    isOpen &&
    ["failed", "absent", "waiting"].includes(row.state) &&
    button(run, "skip", steering, row.hosts)
  );
}

/** @param {Api.Timeline} timeline */
function verbs({ run, rows }) {
  const workIsLeft = rows.some(({ state }) => !["done", "skipped"].includes(state));
  const hasFailures = rows.some(({ state }) => ["failed", "absent"].includes(state));
  const isOwn = run.by === session.me.name;
  const possible = {
    "awaiting-approval": isOwn ? ["cancel"] : ["approve", "deny"],
    queued: ["pause", "cancel"],
    running: [...(hasFailures ? ["retry"] : []), "pause", "cancel"],
    paused: ["resume", "cancel"],
    failed: workIsLeft ? ["retry", "cancel"] : ["cancel"],
  }[run.state];
  return (possible ?? []).filter((verb) => isAdmin() || (mayAsk() && isOwn && ["pause", "cancel"].includes(verb)));
}

/** @param {Api.RunView} run @param {string} verb @param {Steering} steering @param {string} [host] */
function button(run, verb, { attempt }, host) {
  function press() {
    if (verb === "cancel" && !confirm(`Cancel run ${run.id}, ${run.title}?`)) return;
    if (host && !confirm(`Let run ${run.id} go on without ${cut(host, 2000)}?`)) return;
    const body = verb === "approve" ? { plan_version: run.plan_version } : { host };
    attempt(() => call(`runs/${run.id}/${verb}`, { body }));
  }
  return html`<button key=${verb} type="button" class=${verb === "approve" ? "primary" : ""} onClick=${press}>${capital(verb)}</button>`;
}

/** An empty field keeps its value, so it shows that, and not the workflow's default. @param {Api.Timeline} timeline */
function amend({ run, amendable, arguments: now }) {
  const { properties } = schemaOf(run.workflow);
  const options = amendable.map((name) => [name, { ...properties[name], default: now[name] }]);
  openDialog(html`
    <${ShortForm} title="Amend run ${run.id}" verb="Amend" options=${Object.fromEntries(options)}
      about="What you leave empty stays as it is. Hosts that are draining stay closed."
      send=${(/** @type {object} */ body) => call(`runs/${run.id}/amend`, { body })} />`);
}
