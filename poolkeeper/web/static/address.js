// All that says what is shown is in the URL, as in #hosts?state=offline or #run-12.

import { withQuery } from "./api.js";
import { useLayoutEffect, useState } from "./vendor/hooks.js";

/** @typedef {Record<string, string | undefined>} Params */

function address() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view, params: /** @type {Params} */ (Object.fromEntries(new URLSearchParams(query))) };
}

/** @param {string} view @param {import("./api.js").Query} params */
export const linkTo = (view, params = {}) => withQuery(`#${view}`, params);

/** Change some of the view's parameters. Back then leaves the view, and does not undo each keystroke. @param {Params} changes */
export function adjust(changes) {
  const { view, params } = address();
  history.replaceState(null, "", linkTo(view, { ...params, ...changes }));
  dispatchEvent(new Event("hashchange"));
}

/** The properties of a field that shows and sets one parameter. @param {Params} params @param {string} name */
export const boundTo = (params, name) => ({
  value: params[name] ?? "",
  onInput: (/** @type {{currentTarget: HTMLInputElement}} */ event) => adjust({ [name]: event.currentTarget.value }),
});

export function useAddress() {
  const [current, setCurrent] = useState(address);
  useLayoutEffect(() => {
    const follow = () => setCurrent(address());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return current;
}
