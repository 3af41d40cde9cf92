// How each rule stands, and the hosts that do not comply with it.

import { useAnswer } from "../answers.js";
import { call, inPool } from "../api.js";
import { html } from "../html.js";
import { badge, Card, dated, hostLink, problem, quiet, runLink, table, useAttempt, when } from "../parts.js";
import { isAdmin } from "../session.js";
import { figure, inPageTerms } from "../wording.js";

const URGENCY = ["needs-a-person", "mending", "waiting", "suspected"];

/** @param {{params: import("../address.js").Params}} props */
export function Rules({ params }) {
  /** @type {import("../answers.js").Answer<Api.Compliance>} */
  const answer = useAnswer(inPool("rules", { name: params.name }));
  const none = html`<${Card} title="Rules">${quiet("The config has no rule for this pool.")}<//>`;
  return html`
    <div id="rules" class="stack">
      ${params.name && html`<a href="#rules">All rules</a>`}
      ${dated(
        answer,
        ({ rules, freeze }) => html`
        ${freeze && problem(`No rule acts, since the pool is ${freeze}.`)}
        ${rules.length ? rules.map((rule) => html`<${Rule} key=${rule.name} rule=${rule} />`) : none}`,
      )}
    </div>`;
}

/** @param {{rule: Api.RuleView}} props */
function Rule({ rule }) {
  const { attempt, refusal } = useAttempt();

  /** @param {string[]} hosts */
  function rearm(hosts) {
    function press() {
      if (!confirm(`Start rule ${rule.name} again from its first remedy, on ${hosts[0] ?? "every host"}?`)) return;
      attempt(() => call(inPool(`rules/${encodeURIComponent(rule.name)}/rearm`), { body: { hosts } }));
    }
    return isAdmin() && html`<button type="button" onClick=${press}>${hosts.length ? "Rearm" : "Rearm all"}</button>`;
  }

  const byState = Map.groupBy(rule.hosts, (host) => `${host.state}`);
  const counts = URGENCY.map(
    (state) =>
      byState.has(state) && badge(state, `${state.replaceAll("-", " ")}: ${figure(byState.get(state)?.length ?? 0)}`),
  );
  const isStuck = rule.problem || byState.has("needs-a-person");
  const isClear = rule.enabled && !(rule.problem || rule.hosts.length || rule.unknown.length);
  const hosts = table(
    URGENCY.flatMap((state) => byState.get(state) ?? []),
    {
      Host: (host) => hostLink(host.name),
      State: (host) => html`${badge(host.state)} ${host.held && badge("offline", "held")}`,
      Since: (host) => when(host.since),
      Due: (host) =>
        host.due && html`${when(host.due)} ${new Date(host.due) < new Date() && badge("failed", "overdue")}`,
      Why: (host) => html`${why(host)} ${host.state === "needs-a-person" && rearm([host.name])}`,
    },
  );
  const unknown = table(
    rule.unknown,
    { "Not known for": (host) => hostLink(host.name), Since: (host) => when(host.since), Why: (host) => host.why },
    { most: 5 },
  );
  return html`
    <${Card} title="Rule ${rule.name}" aside=${html`<div class="row">${counts}${!rule.enabled && badge("off", "not enabled")}${isStuck && rearm([])}</div>`}>
      ${problem(rule.problem)}
      ${rule.tripped && problem("Its breaker has tripped: it closes no more hosts, since max_held is reached.")}
      ${problem(refusal)}
      ${isClear && html`<p>${badge("done", "clear")} It finds fault with no host.</p>`}
      ${hosts}${unknown}
    <//>`;
}

/** @param {Api.HostCompliance} host */
function why({ why, run, evidence, tried }) {
  const unsaid = (/** @type {string} */ text) => !why.includes(text);
  const more = [unsaid(evidence) && evidence, ...tried.filter(unsaid).map((each) => `tried ${each}`)]
    .filter(Boolean)
    .join(" · ");
  return html`${inPageTerms(why)}${run && html` · ${runLink(run)}`}${more && html`<div class="quiet">${more}</div>`}`;
}
