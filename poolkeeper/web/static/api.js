// The page is a client of the API, with no rights of its own.

const QUIET_REFRESH = 10_000;
const SHORTEST_PAUSE = 300;
export const RECONNECT = 2000;
export const NO_ANSWER = "The server does not answer.";

export const token = () => sessionStorage.token ?? localStorage.token;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function signOut() {
  delete sessionStorage.token;
  delete localStorage.token;
  location.reload();
}

async function send(path, { body, headers, secret, signal } = {}) {
  const response = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${secret ?? token()}`, "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  if (response.status === 401 && !secret) signOut();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.error ?? `The server answered ${response.status} ${response.statusText}.`);
}

export const call = async (path, options) => (await send(path, options)).json();

const wakers = new Set();
export const refresh = () => wakers.forEach((wake) => wake());

/** Run `update` now, after each event, and now and then. A slow one rests longer, to spare the pool. */
export async function keepFresh(update) {
  let wake;
  wakers.add(() => wake());
  for (;;) {
    const news = new Promise((resolve) => (wake = resolve));
    const began = performance.now();
    if (!document.hidden) await update();
    await pause(Math.min(QUIET_REFRESH, Math.max(SHORTEST_PAUSE, 3 * (performance.now() - began))));
    await Promise.race([news, pause(QUIET_REFRESH)]);
  }
}

/** EventSource cannot send a token, and all that matters here is that something happened. */
export async function listen() {
  document.addEventListener("visibilitychange", refresh);
  for (;;) {
    try {
      const reader = (await send("events")).body.getReader();
      while (!(await reader.read()).done && !document.hidden) refresh();
      await reader.cancel(); // A browser has only six connections for all of a site's tabs.
    } catch {
      // The check of health says what is down.
    }
    do await pause(RECONNECT);
    while (document.hidden);
  }
}
