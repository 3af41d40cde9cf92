// Keeps what a view has asked for up to date, and knows how old it is.

import { call, messageOf, pause, RECONNECT, send } from "./api.js";
import { useLayoutEffect, useRef, useState } from "./vendor/hooks.js";

export const OLDEST_AT_FIRST = 300; // Seconds.
const QUIET_REFRESH = 10_000;
const SHORTEST_REST = 300;
const SLOW = 4000;

/**
 * `problem` says why `value`, which is as of `asOf`, could not be renewed.
 * @template T
 * @typedef {{value?: T, asOf?: string, problem?: string}} Answer
 */

/**
 * @typedef {object} Asking
 * @property {boolean} [asksPool] A worker answers it, by looking at the pool.
 * @property {string} [atFirst] A path whose answer is quicker, and will do until the real one comes.
 * @property {number} [after] How long after a key to wait, in case the person is still typing or moving.
 * @property {(value: any) => number} [rest] The least time from this answer to the next.
 */

class Line {
  waiting = /** @type {((value?: unknown) => void)[]} */ ([]);

  /** @param {number} places @param {number} patience @param {string} whySlow */
  constructor(places, patience, whySlow) {
    this.free = places;
    this.patience = patience;
    this.whySlow = whySlow;
  }

  /** @param {string} path @param {AbortSignal} stop */
  async call(path, stop) {
    if (this.free) this.free -= 1;
    else await new Promise((resolve) => this.waiting.push(resolve));
    try {
      return await call(path, { signal: AbortSignal.any([stop, AbortSignal.timeout(this.patience)]) });
    } finally {
      const next = this.waiting.shift();
      if (next) next();
      else this.free += 1;
    }
  }
}

// A browser opens six connections to a site. Three are kept for events and for the checks of health, which must
// get through when all else hangs.
const toPool = new Line(2, 200_000, "The pool is slow to answer.");
const toLedger = new Line(1, 30_000, "The answer is slow to come.");

const news = new EventTarget();
export const refresh = () => news.dispatchEvent(new Event("refresh"));

let lastKey = -Infinity;
for (const kind of ["keydown", "input"]) addEventListener(kind, () => (lastKey = performance.now()), { capture: true });

/**
 * Ask now, after each event, and now and then. With no `path`, nothing is asked.
 * @template T
 * @param {string | false} path
 * @param {Asking} asking
 * @returns {Answer<T>}
 */
export function useAnswer(path, asking = {}) {
  const [answer, setAnswer] = useState({});
  // A view may learn how long to rest only after it has begun to ask.
  const latest = Object.assign(useRef({}).current, asking);
  useLayoutEffect(() => {
    const stop = new AbortController();
    if (path) follow(path, latest, stop.signal, (change) => setAnswer((old) => ({ ...old, ...change })));
    return () => stop.abort();
  }, [path]);
  return path ? answer : {};
}

/** @param {string} path @param {Asking} asking @param {AbortSignal} stop @param {(change: Answer<any>) => void} show */
async function follow(path, asking, stop, show) {
  const { asksPool, atFirst, after = 0 } = asking;
  const line = asksPool ? toPool : toLedger;
  /** @param {Answer<any>} change */
  const tell = (change) => stop.aborted || show(change);

  /** Returns the answer, if there is one. @param {string} asked */
  async function update(asked) {
    const slow = setTimeout(tell, SLOW, { problem: line.whySlow });
    try {
      const value = await line.call(asked, stop);
      tell({ value, asOf: value.as_of ?? new Date().toISOString(), problem: "" });
      return value;
    } catch (error) {
      tell({ problem: messageOf(error) });
      return null;
    } finally {
      clearTimeout(slow);
    }
  }

  let wake = () => {};
  news.addEventListener("refresh", () => wake(), { signal: stop });
  if (performance.now() < lastKey + after) await pause(after);
  if (atFirst) await update(atFirst);
  while (!stop.aborted) {
    const woken = new Promise((resolve) => {
      wake = () => resolve(undefined);
    });
    const began = performance.now();
    const value = !document.hidden && (await update(path));
    const rest = (value && asking.rest?.(value)) || SHORTEST_REST;
    // A slow answer is followed by a longer rest, to spare the pool.
    await pause(Math.max(rest, Math.min(QUIET_REFRESH, 3 * (performance.now() - began))));
    await Promise.race([woken, pause(QUIET_REFRESH)]);
  }
}

/** EventSource cannot send a token, and all that matters here is that something happened. */
export async function listen() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    try {
      const reader = (await send("events")).body?.getReader();
      while (reader && !(await reader.read()).done && !document.hidden) refresh();
      await reader?.cancel(); // A site's tabs share its connections.
    } catch {
      // The check of health says what is down.
    }
    do await pause(RECONNECT);
    while (document.hidden);
  }
}
