// Signs in, and then hands over to the frame.

import { listen } from "./answers.js";
import { call, messageOf, pause, RECONNECT, token } from "./api.js";
import { brand, Frame } from "./frame.js";
import { html } from "./html.js";
import { problem, useAttempt } from "./parts.js";
import { session } from "./session.js";
import { render } from "./vendor/preact.js";

const PATIENCE = 10_000;

/** @param {import("./parts.js").Children} content */
const show = (content) => render(content, /** @type {HTMLElement} */ (document.querySelector("#page")));

function SignIn() {
  const { attempt, refusal } = useAttempt();
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  function submit(event) {
    event.preventDefault();
    const secret = event.currentTarget.token.value.trim();
    const storage = event.currentTarget.stay.checked ? localStorage : sessionStorage;
    attempt(async () => {
      await call("me", { secret });
      storage.token = secret;
      location.reload();
    });
  }
  return html`
    <form id="sign-in" class="card" onSubmit=${submit}>
      <h1>Sign in</h1>
      <label>Token <input name="token" type="password" autocomplete="off" required autofocus /></label>
      <p class="quiet">An admin makes one with <code>poolkeeper token PERSON</code>.</p>
      <label class="tick"><input name="stay" type="checkbox" /> Stay signed in on this device</label>
      ${problem(refusal)}
      <button class="primary">Sign in</button>
    </form>`;
}

/** The page may be opened while the server or Redis is down. @param {string} path */
async function insist(path) {
  for (;;) {
    try {
      return await call(path, { signal: AbortSignal.timeout(PATIENCE) });
    } catch (error) {
      show(html`<header>${brand}</header><main id="health">${problem(messageOf(error))}</main>`);
      await pause(RECONNECT);
    }
  }
}

async function start() {
  [session.me, { workflows: session.workflows }] = await Promise.all([insist("me"), insist("workflows")]);
  session.workflows.sort((one, other) => one.name.localeCompare(other.name));
  const asked = new URLSearchParams(location.search).get("pool");
  session.pool = session.me.pools.find((name) => name === asked) ?? session.me.pools[0];
  show(html`<${Frame} />`);
  listen();
}

if (token()) start();
else show(html`<header>${brand}</header><main><${SignIn} /></main>`);
