// Signs in, and keeps each part of the page up to date.

import { call, keepFresh, listen, refresh, signOut, token } from "./api.js";
import { $, badge, draw, make, reporting, when } from "./dom.js";
import { setUpHosts, updateHosts } from "./hosts.js";
import { openRequest, setUpRequests } from "./request.js";
import { chosenRun, updateRun } from "./run.js";
import { updateRuns } from "./runs.js";

const WINDOWS_SHOWN = 4;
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
  const items = windows.slice(0, WINDOWS_SHOWN).map(item);
  draw($("#windows div"), items.length ? items : make("p.quiet", "None is planned."));
}

function choosePool(pools) {
  const asked = new URLSearchParams(location.search).get("pool");
  const menu = $("#pool");
  menu.append(...pools.map((name) => new Option(name, name, false, name === asked)));
  menu.hidden = pools.length < 2;
  menu.onchange = () => location.assign(`?${new URLSearchParams({ pool: menu.value })}`);
  return menu.value;
}

async function start() {
  const me = await call("me");
  const pool = choosePool(me.pools);
  const mayAsk = me.role !== "viewer";
  await setUpRequests(pool, me);
  setUpHosts(mayAsk);
  $("#me").textContent = me.name;
  $("#me").title = me.role;
  $("#new-request").hidden = !mayAsk;
  $("#new-request").onclick = () => openRequest();
  $("#sign-out").onclick = signOut;
  $("#account").hidden = false;

  addEventListener("hashchange", async () => {
    refresh();
    await updateRun(me);
    if (chosenRun()) $("#run").focus();
  });
  keepFresh(() => updateHosts(pool));
  keepFresh(() => updateRun(me));
  keepFresh(() => reporting($("#problem"), () => updateRuns(pool, me)));
  const showWindows = () => reporting($("#windows .problem"), () => updateWindows(pool));
  showWindows();
  setInterval(showWindows, WINDOWS_REFRESH);
  listen((connected) => draw($("#live"), badge(connected ? "live" : "reconnecting")));
}

if (token()) {
  await reporting($("#problem"), start);
  $("main").hidden = false;
} else askForToken();
