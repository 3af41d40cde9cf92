// Says when poolkeeper itself is down, and when a card's facts are old.

import { NO_ANSWER, call, pause, refresh } from "./api.js";
import { $, badge, draw, make, when } from "./dom.js";

const CHECK_EVERY = 3000;
const PATIENCE = 6000; // Longer than the server waits for Redis.
const PATIENCE_FOR_A_FILE = 2000;
const SLOW = 4000;

export async function watchHealth(pool) {
  let before = [];
  for (;;) {
    if (!document.hidden) {
      const problems = await problemsOf(pool);
      draw($("#live"), badge(problems.length ? "impaired" : "live"));
      draw($("#health"), problems.map((problem) => make("p.problem", problem)));
      if (problems.length !== before.length) refresh();
      before = problems;
    }
    await pause(CHECK_EVERY);
  }
}

async function problemsOf(pool) {
  try {
    const { workers } = await call(`workers?${new URLSearchParams({ pool })}`, { signal: AbortSignal.timeout(PATIENCE) });
    if (!workers.length) return [`No worker serves pool ${pool}, so no run goes on.`];
    const unable = workers.filter(({ problem }) => problem);
    return unable.map(({ machine, problem }) => `The worker on ${machine} takes no work: ${problem}`);
  } catch (error) {
    return [error.message === NO_ANSWER && (await servesFiles()) ? "Redis does not answer." : error.message];
  }
}

/** A file needs no Redis, so it tells a silent Redis from a silent server. */
function servesFiles() {
  const settings = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_FOR_A_FILE) };
  return fetch("static/icon.svg", settings).then(({ ok }) => ok, () => false);
}

/** Wrap a card's `update`, so that the card gives the age of its facts whenever that fails or is slow. */
export function dated(card, update, whyIfSlow = "The answer is slow to come.") {
  const notice = make("p.problem.age", { role: "status" });
  card.prepend(notice);
  let updated;
  const warn = (why) => draw(notice, why, updated && [" What you see is as of ", when(updated), "."]);
  return async () => {
    const slow = setTimeout(warn, SLOW, whyIfSlow);
    try {
      await update();
      updated = new Date().toISOString();
      draw(notice);
    } catch (error) {
      warn(error.message);
    }
    clearTimeout(slow);
  };
}
