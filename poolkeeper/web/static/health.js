// Finds out which of the server, Redis, the workers and the collectors is down.

import { refresh } from "./answers.js";
import { call, inPool, messageOf, NO_ANSWER, pause } from "./api.js";
import { session } from "./session.js";
import { useEffect, useState } from "./vendor/hooks.js";
import { counted } from "./wording.js";

const CHECK_EVERY = 3000;
const PATIENCE = 6000; // Longer than the server waits for Redis.
const PATIENCE_FOR_A_FILE = 2000;
const PATIENCE_FOR_COLLECTORS = 30_000;

/** @typedef {{state: "up" | "down" | "unknown", text: string}} Finding */
/** @typedef {Record<"Server" | "Redis" | "Workers" | "Collector", Finding>} Health */

/** @type {Finding} */
const UNKNOWN = { state: "unknown", text: "" };
/** @returns {Finding} */
const up = (text = "") => ({ state: "up", text });
/** @param {string} text @returns {Finding} */
const down = (text) => ({ state: "down", text });

/** @returns {Health} */
export function useHealth() {
  const [own, setOwn] = useState({ Server: UNKNOWN, Redis: UNKNOWN, Workers: UNKNOWN });
  const [collector, setCollector] = useState(UNKNOWN);
  const hasWorker = own.Workers.state === "up";
  useEffect(() => repeat(checkOwnParts, setOwn), []);
  // Only a worker is sure to have access to the pool.
  useEffect(() => (hasWorker ? repeat(checkCollectors, setCollector) : setCollector(UNKNOWN)), [hasWorker]);
  const health = { ...own, Collector: collector };
  useEffect(() => void refresh(), [problemsOf(health).length]);
  return health;
}

/** @param {Health} health */
export const problemsOf = (health) =>
  Object.values(health).flatMap(({ state, text }) => (state === "down" ? [text] : []));

/**
 * A check that finds out nothing leaves the last finding standing. Returns a way to stop.
 * @template T
 * @param {() => Promise<T | undefined>} check
 * @param {(found: T) => void} show
 */
function repeat(check, show) {
  let stopped = false;
  (async () => {
    let last = "";
    for (; !stopped; await pause(CHECK_EVERY)) {
      const found = document.hidden ? undefined : await check();
      if (!found || stopped || JSON.stringify(found) === last) continue;
      last = JSON.stringify(found);
      show(found);
    }
  })();
  return () => {
    stopped = true;
  };
}

async function checkOwnParts() {
  try {
    /** @type {Api.Workers} */
    const { workers } = await call(inPool("workers"), { signal: AbortSignal.timeout(PATIENCE) });
    return { Server: up(), Redis: up(), Workers: findingOf(workers) };
  } catch (error) {
    const silent = messageOf(error) === NO_ANSWER && (await servesFiles());
    const text = silent ? "Redis does not answer." : messageOf(error);
    if (text.startsWith("Redis")) return { Server: up(), Redis: down(text), Workers: UNKNOWN };
    return { Server: down(text), Redis: UNKNOWN, Workers: UNKNOWN };
  }
}

/** @param {Api.WorkerView[]} workers */
function findingOf(workers) {
  if (!workers.length) return down(`No worker serves pool ${session.pool}, so no run goes on.`);
  const unable = workers.filter(({ problem }) => problem);
  const said = unable.map(({ machine, problem }) => `The worker on ${machine} takes no work: ${problem}`);
  return unable.length ? down(said.join(" ")) : up(counted(workers.length, "worker"));
}

/** A file needs no Redis, so it tells a silent Redis from a silent server. */
function servesFiles() {
  const signal = AbortSignal.timeout(PATIENCE_FOR_A_FILE);
  return fetch("static/icon.svg", { cache: "no-store", signal }).then(
    ({ ok }) => ok,
    () => false,
  );
}

async function checkCollectors() {
  const signal = AbortSignal.timeout(PATIENCE_FOR_COLLECTORS);
  /** @type {Api.Collectors | undefined} */
  const found = await call(inPool("collectors", { max_age: 2 }), { signal }).catch(() => undefined);
  if (found?.silent.length) return down(`The collector at ${found.silent.join(", ")} does not answer.`);
  return found && up(found.collectors.join(", "));
}
