// The pool as a grid. Tiles are kept and restyled, since there may be 10,000, and the grid is one tab stop.

import { call, refresh } from "./api.js";
import { $, badge, counted, draw, make, shortName, when } from "./dom.js";
import { openRequest } from "./request.js";

const STATES = ["online", "draining", "offline", "off", "unreachable", "unknown"];
const MOST_LABELLED = 150;

const grid = $("#grid");
const tiles = new Map();
let hosts = [];
let shown = [];
let chosenState, chosenName, mayAsk;

export function setUpHosts(allowed) {
  mayAsk = allowed;
  $("#find").oninput = drawHosts;
  grid.onclick = (event) => event.target !== grid && choose(event.target.id.replace("host-", ""));
  grid.onkeydown = (event) => {
    const across = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity };
    if (!(event.key in moves) || !shown.length) return;
    event.preventDefault();
    const to = shown.findIndex((host) => host.name === chosenName) + moves[event.key];
    choose(shown[Math.max(0, Math.min(shown.length - 1, to))].name);
  };
  draw($("#host"), make("p.quiet", "Asking the pool…"));
}

export const chosenHost = () => hosts.find((each) => each.name === chosenName);

export async function updateHosts(pool) {
  const status = await call(`hosts?${new URLSearchParams({ pool })}`);
  hosts = status.hosts;
  $("#warnings").textContent = status.warnings.join(" ");
  drawHosts();
}

function choose(name) {
  tiles.get(chosenName)?.removeAttribute("aria-selected");
  const tile = tiles.get((chosenName = name));
  tile.ariaSelected = true;
  tile.scrollIntoView({ block: "nearest" });
  grid.setAttribute("aria-activedescendant", tile.id);
  drawChosen();
  draw($("#host-details > div"));
  refresh();
}

function drawHosts() {
  const words = $("#find").value.trim().toLowerCase();
  const text = (host) => [host.name, ...host.holds.flatMap((hold) => [hold.owner, hold.reason])].join(" ");
  const found = words ? hosts.filter((host) => text(host).toLowerCase().includes(words)) : hosts;
  shown = found.filter((host) => !chosenState || host.state === chosenState);
  draw($("#states"), STATES.map((state) => stateButton(state, found)));

  const wanted = shown.map(tileOf);
  if (wanted.length !== grid.children.length || wanted.some((tile, index) => tile !== grid.children[index])) {
    grid.replaceChildren();
    wanted.forEach((tile) => grid.append(tile));
  }
  grid.classList.toggle("dense", shown.length > MOST_LABELLED);
  drawChosen();
}

function stateButton(state, found) {
  const onclick = () => {
    chosenState = state === chosenState ? undefined : state;
    drawHosts();
  };
  const count = found.filter((host) => host.state === state).length.toLocaleString();
  const settings = { name: state, ariaPressed: state === chosenState, onclick };
  return make(`button.chip.${state}`, settings, make("b", count), ` ${state}`);
}

const jobsOf = (host) =>
  ["unreachable", "unknown"].includes(host.state) ? "jobs unknown" : counted(host.running_jobs, "job");

function tileOf(host) {
  if (!tiles.has(host.name)) {
    tiles.set(host.name, make("div", { id: `host-${host.name}`, role: "option" }, shortName(host.name)));
  }
  const tile = tiles.get(host.name);
  const title = `${host.name}: ${host.state}, ${jobsOf(host)}`;
  if (tile.title !== title) Object.assign(tile, { title, ariaLabel: title, className: host.state });
  return tile;
}

function drawChosen() {
  const host = chosenHost();
  if (!host) {
    const jobs = shown.reduce((sum, each) => sum + each.running_jobs, 0);
    const totals = `${counted(shown.length, "host")}, running ${counted(jobs, "job")}. Choose one for details.`;
    return draw($("#host"), make("p.quiet", shown.length ? totals : "No host matches."));
  }
  const ask = make("button", { name: "ask", onclick: () => openRequest({ hosts: host.name }) }, "Request…");
  const facts = [jobsOf(host), host.version, host.roles.join(", ").toLowerCase()];
  draw(
    $("#host"),
    make("div.heading", make("b", host.name), badge(host.state), mayAsk && ask),
    make("p.quiet", facts.filter(Boolean).join(" · "), host.ends && [" · empty by ", when(host.ends)]),
    host.run && make("p", `Run ${host.run}: ${host.maintenance}`),
    host.holds.map((hold) =>
      make(
        "p",
        hold.reason,
        make("span.quiet", ` (${hold.owner}, since `, when(hold.since), hold.until && [", until ", when(hold.until)], ")"),
      ),
    ),
    make("p.problem", host.problem),
  );
}
