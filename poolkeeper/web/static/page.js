// Signs in, and keeps each part of the page up to date.

import { RECONNECT, call, keepFresh, listen, pause, refresh, signOut, token } from "./api.js";
import { $, badge, draw, make, reporting, when } from "./dom.js";
import { dated, watchHealth } from "./health.js";
import { updateHostDetails } from "./host-details.js";
import { setUpHosts, updateHosts } from "./hosts.js";
import { openRequest, setUpRequests } from "./request.js";
import { chosenRun, updateRun } from "./run.js";
import { setUpRuns, updateRuns } from "./runs.js";

const WINDOWS_REFRESH = 60_000;

function askForToken() {
  const form = $("#sign-in");
  form.hidden = false;
  form.token.focus();
  form.onsubmit = (event) => {
    event.preventDefault();
    reporting($("#sign-in .problem"), async () => {
      const secret = form.token.value.trim();
      await call("me", { secret });
      (form.stay.checked ? localStorage : sessionStorage).token = secret;
      location.reload();
    });
  };
}

async function updateWindows(pool) {
  const { windows } = await call(`windows?${new URLSearchParams({ pool })}`);
  const item = ({ name, start, end, freeze, run, frozen_by }) =>
    make(
      "div.item",
      make("div.heading", make("b", name), freeze && badge("freeze"), new Date(start) < new Date() && badge("now")),
      make("div.quiet", when(start), " to ", when(end), frozen_by.length && ` · frozen by ${frozen_by.join(", ")}`),
      run && make("code.quiet", run),
    );
  const items = [...Map.groupBy(windows, ({ name }) => name).values()].map(([next]) => item(next));
  draw($("#windows .list"), items.length ? items : make("p.quiet", "None is planned."));
}

function choosePool(pools) {
  const asked = new URLSearchParams(location.search).get("pool");
  const menu = $("#pool");
  menu.append(...pools.map((name) => new Option(name, name, false, name === asked)));
  menu.hidden = pools.length < 2;
  menu.onchange = () => location.assign(`?${new URLSearchParams({ pool: menu.value })}`);
  return menu.value;
}

/** The page may be opened while the server or Redis is down. */
async function insist(path) {
  for (;;) {
    try {
      return await call(path);
    } catch (error) {
      draw($("#health"), make("p.problem", error.message));
      await pause(RECONNECT);
    }
  }
}

async function start() {
  const me = await insist("me");
  const { workflows } = await insist("workflows");
  const pool = choosePool(me.pools);
  const mayAsk = me.role !== "viewer";
  setUpRequests(pool, me, workflows);
  setUpHosts(mayAsk);
  setUpRuns();
  $("#me").textContent = me.name;
  $("#me").title = me.role;
  $("#new-request").hidden = !mayAsk;
  $("#new-request").onclick = () => openRequest();
  $("#sign-out").onclick = signOut;
  $("#account").hidden = false;
  $("main").hidden = false;

  const showRun = dated($("#run"), () => updateRun(me));
  addEventListener("hashchange", async () => {
    refresh();
    await showRun();
    if (chosenRun()) $("#run").focus();
  });
  keepFresh(showRun);
  keepFresh(dated($("#hosts"), () => updateHosts(pool), "The pool is slow to answer."));
  keepFresh(dated($("#host-details"), () => updateHostDetails(pool)));
  keepFresh(dated($("#runs"), () => updateRuns(pool, me)));
  listen();
  watchHealth(pool);
  const showWindows = dated($("#windows"), () => updateWindows(pool));
  for (;;) {
    await showWindows();
    await pause(WINDOWS_REFRESH);
  }
}

if (token()) start();
else askForToken();
