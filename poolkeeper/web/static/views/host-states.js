// The pool's hosts, and how many are in each state.

import { OLDEST_AT_FIRST, useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { ageOf, counted } from "../wording.js";

export const STATES = ["online", "draining", "offline", "off", "unreachable", "unknown"];

/** A large pool takes a second or more, so the server's last answer is shown meanwhile, with its time. @returns {import("../answers.js").Answer<Api.Status>} */
export const useStatus = () =>
  useAnswer(inPool("hosts"), { asksPool: true, atFirst: inPool("hosts", { max_age: OLDEST_AT_FIRST }) });

/** @param {Api.HostStatus[]} hosts @returns {[string, number][]} */
export function countByState(hosts) {
  const groups = Map.groupBy(hosts, (host) => `${host.state}`);
  return STATES.map((state) => [state, groups.get(state)?.length ?? 0]);
}

/** It only illustrates figures that are beside it. @param {Api.HostStatus[]} hosts */
export function stateBar(hosts) {
  const parts = countByState(hosts).filter(([, count]) => count);
  return html`<div class="bar" aria-hidden="true">${parts.map(([state, count]) => html`<i class=${state} style=${{ flexGrow: count }} />`)}</div>`;
}

/** In a large pool, most hosts are not themselves asked. @param {Api.HostStatus[]} hosts */
export function staleness(hosts) {
  const times = hosts.flatMap((host) => host.as_of ?? []);
  if (!times.length) return null;
  const oldest = [...new Set(times)].reduce((one, other) => (Date.parse(one) < Date.parse(other) ? one : other));
  return html`
    <p class="quiet staleness">
      The collector's word is taken for ${counted(times.length, "host")}, and is up to <b>${ageOf(oldest)} old</b>. A host that was cut off since still looks as it did.
    </p>`;
}

/** @param {Api.HostStatus} host */
export const jobsOf = (host) =>
  ["unreachable", "unknown"].includes(host.state) ? "jobs unknown" : counted(host.running_jobs, "job");
