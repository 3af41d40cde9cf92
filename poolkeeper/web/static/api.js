// The page is a client of the API, with no rights of its own.

import { session } from "./session.js";
import { withLabels } from "./wording.js";

export const RECONNECT = 2000;
export const NO_ANSWER = "The server does not answer.";

/** @typedef {{body?: object, headers?: object, secret?: string, signal?: AbortSignal}} Options */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export const token = () => sessionStorage.token ?? localStorage.token;

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

export function signOut() {
  delete sessionStorage.token;
  delete localStorage.token;
  location.reload();
}

/** What is empty is left out. @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const given = new URLSearchParams(
    Object.entries(query).flatMap(([name, value]) => (value ? [[name, `${value}`]] : [])),
  );
  return given.size ? `${path}?${given}` : path;
}

/** @param {string} path @param {Query} query */
export const inPool = (path, query = {}) => withQuery(path, { pool: session.pool, ...query });

/** @param {string} path @param {Options} options */
export async function send(path, { body, headers, secret, signal } = {}) {
  const response = await fetch(`api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${secret ?? token()}`, "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal,
  }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (response.ok) return response;
  if (response.status === 401 && !secret) signOut();
  const problem = await response.json().catch(() => ({}));
  throw new Error(withLabels(problem.error ?? `The server answered ${response.status} ${response.statusText}.`));
}

/** @param {string} path @param {Options} [options] */
export const call = async (path, options) => (await send(path, options)).json();
