// The pool as tiles, to search, filter and group.

import { adjust, boundTo } from "../address.js";
import { html } from "../html.js";
import { Card, dated, problem, quiet, useFirst, when } from "../parts.js";
import { ageOf, counted, figure, shortName } from "../wording.js";
import { HostPanel } from "./host.js";
import { countByState, jobsOf, STATES, staleness, stateBar, useStatus } from "./host-states.js";

/** @typedef {Api.HostStatus} Host */

// More tiles than this cannot be taken in, and are slow to draw.
const MOST_TILES = 480;
const FEWEST_TILES = 24;
const MOST_GROUPS = 30;

/** Each gives the groups that a host is in. @type {Record<string, (host: Host) => string[]>} */
const GROUPINGS = {
  nothing: () => [""],
  state: (host) => [host.state],
  group: (host) => (host.groups.length ? host.groups.map((name) => `@${name}`) : ["In no group"]),
  role: (host) => [host.roles.join(", ").toLowerCase() || "No role known"],
  version: (host) => [host.version || "No version known"],
  name: (host) => [`${shortName(host.name).replace(/\d{1,2}$/, "")}…`],
  holder: (host) => (host.holds.length ? [...new Set(host.holds.map((hold) => hold.owner))] : ["Not held"]),
};

/** @param {{params: import("../address.js").Params}} props */
export function Hosts({ params }) {
  const status = useStatus();
  const hosts = status.value?.hosts ?? [];
  const usual = hosts.length > MOST_TILES ? "state" : "nothing";
  const grouping = Object.keys(GROUPINGS).find((each) => each === params.group) ?? usual;
  const chosen = params.host && hosts.find(({ name }) => name === params.host || shortName(name) === params.host);

  return html`
    <div class=${params.host ? "columns with-panel" : ""}>
      <${Card} title="Hosts" id="hosts" aside=${status.asOf && html`<span class="quiet">as of ${when(status.asOf, true)}</span>`}>
        <div class="row filters">
          <label>Find <input id="find" type="search" placeholder="Name, reason, owner, version or @group" ...${boundTo(params, "find")} /></label>
          <div class="row">
            <label for="group">Group by</label>
            <select id="group" ...${boundTo(params, "group")} value=${grouping}>
              ${Object.keys(GROUPINGS).map((each) => html`<option value=${each}>${each}</option>`)}
            </select>
          </div>
        </div>
        ${dated(status, ({ warnings }) => {
          const found = matching(hosts, params.find ?? "");
          return html`
            <div id="warnings">${warnings.map(problem)}</div>
            ${chips(found, params.state)}
            ${staleness(found)}
            <${Groups} hosts=${found.filter((host) => isIn(host, params.state))} grouping=${grouping} chosen=${chosen} />`;
        })}
      <//>
      ${chosen ? html`<${HostPanel} key=${chosen.name} listed=${chosen} />` : params.host && status.value && problem(`The pool has no host named ${params.host}.`)}
    </div>`;
}

/** @param {Host[]} hosts @param {string} typed */
function matching(hosts, typed) {
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return hosts;
  return hosts.filter((host) => {
    const holds = host.holds.map((hold) => `${hold.owner} ${hold.reason}`);
    const text = [host.name, host.version, host.problem, ...holds, ...host.groups.map((name) => `@${name}`)]
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** @param {Host} host @param {string} [state] */
const isIn = (host, state) => !state || host.state === state || (state === "problem" && host.problem !== "");

/** @param {Host[]} hosts @param {string} [chosen] */
function chips(hosts, chosen) {
  /** @type {[string, number][]} */
  const counts = [...countByState(hosts), ["problem", hosts.filter((host) => host.problem).length]];
  const buttons = counts.map(
    ([state, count]) => html`
      <button type="button" class="chip ${state}" aria-pressed=${state === chosen} onClick=${() => adjust({ state: state === chosen ? "" : state })}>
        <b>${figure(count)}</b> ${state === "problem" ? "with a problem" : state}
      </button>`,
  );
  return html`<div class="row">${buttons}</div>`;
}

/** @param {{hosts: Host[], grouping: string, chosen?: Host}} props */
function Groups({ hosts, grouping, chosen }) {
  /** @type {Map<string, Host[]>} */
  const groups = new Map();
  for (const host of hosts) {
    for (const name of GROUPINGS[grouping](host)) {
      if (groups.has(name)) groups.get(name)?.push(host);
      else groups.set(name, [host]);
    }
  }
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const names = [...groups.keys()].sort(
    (one, other) => STATES.indexOf(other) - STATES.indexOf(one) || byName(one, other),
  );
  const [shown, more] = useFirst(names, MOST_GROUPS);
  const most = Math.max(FEWEST_TILES, Math.floor(MOST_TILES / names.length ** 1.5));
  const jobs = hosts.reduce((sum, host) => sum + host.running_jobs, 0);
  return html`
    ${shown.map((name, index) => html`<${Group} key=${name} ...${{ name, index, most, chosen }} hosts=${groups.get(name)} />`)}
    ${more}
    ${quiet(hosts.length ? `${counted(hosts.length, "host")}, running ${counted(jobs, "job")}. Choose one for details.` : "No host matches.")}`;
}

/** @param {Host} host */
const trouble = (host) => STATES.indexOf(host.state) + (host.problem ? STATES.length : 0);

/** One tab stop, within which the arrow keys move. @param {{name: string, index: number, hosts: Host[], most: number, chosen?: Host}} props */
function Group({ name, index, hosts, most, chosen }) {
  // If some must be left out, let it be those that are well.
  const ordered = hosts.length > most ? hosts.toSorted((one, other) => trouble(other) - trouble(one)) : hosts;
  const [shown, more] = useFirst(ordered, most);
  const place = chosen ? shown.indexOf(chosen) : -1;

  /** @param {KeyboardEvent & {currentTarget: HTMLElement}} event */
  function move(event) {
    const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
    const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity }[
      event.key
    ];
    if (!by) return;
    event.preventDefault();
    const to = Math.max(0, Math.min(shown.length - 1, place + by));
    event.currentTarget.children[to].scrollIntoView({ block: "nearest" });
    adjust({ host: shown[to].name });
  }

  const tiles = shown.map((host, at) => {
    const title = [
      `${host.name}: ${host.state}`,
      host.as_of && `as of ${ageOf(host.as_of)} ago`,
      jobsOf(host),
      host.run && `${host.maintenance} in run ${host.run}`,
      host.problem,
    ]
      .filter(Boolean)
      .join(", ");
    return html`
      <div key=${host.name} id="tile-${index}-${at}" role="option" class=${host.state} data-problem=${host.problem ? "" : null}
        title=${title} aria-label=${title} aria-selected=${at === place} onClick=${() => choose(host)}>${shortName(host.name)}</div>`;
  });
  const counts = countByState(hosts).flatMap(([state, count]) => (count ? [`${figure(count)} ${state}`] : []));
  return html`
    <div class="group">
      ${name && html`<div class="heading"><h3>${name}</h3><span class="quiet">${counts.join(" · ")}</span>${stateBar(hosts)}</div>`}
      <div class="tiles" role="listbox" tabindex="0" aria-label=${name || "All hosts"} onKeyDown=${move}
        aria-activedescendant=${place < 0 ? null : `tile-${index}-${place}`}>${tiles}</div>
      ${more}
    </div>`;
}

/** On a phone the panel is above the tiles. @param {Host} host */
function choose(host) {
  adjust({ host: host.name });
  requestAnimationFrame(() => document.querySelector("#host h2")?.scrollIntoView({ block: "nearest" }));
}
