// The pool's hosts, and how many are in each state.

import { OLDEST_AT_FIRST, useAnswer } from "../answers.js";
import { inPool } from "../api.js";
import { html } from "../html.js";
import { counted } from "../wording.js";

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

/** @param {Api.HostStatus} host */
export const jobsOf = (host) =>
  ["unreachable", "unknown"].includes(host.state) ? "jobs unknown" : counted(host.running_jobs, "job");
