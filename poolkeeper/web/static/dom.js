// Everything on the page is built here, from text nodes, so nothing that a person or host says is markup.

export const $ = (selector) => document.querySelector(selector);

/** `make("p.quiet", {title: "…"}, children…)`. Children that are false, null or empty are left out. */
export function make(kind, ...rest) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  element.append(...rest.flat(Infinity).filter(Boolean));
  return element;
}

/** Redraw only what has changed, and keep the keyboard's place, which is marked by `name`. */
export function draw(parent, ...children) {
  const fresh = make("div", children);
  if (fresh.innerHTML === parent.innerHTML) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.name;
  const scrolls = () => [...parent.querySelectorAll(".scrolls")];
  const places = scrolls().map((each) => [each.scrollLeft, each.scrollTop]);
  parent.replaceChildren(...fresh.childNodes);
  scrolls().forEach((each, index) => each.scrollTo(...(places[index] ?? [0, 0])));
  if (focused) parent.querySelector(`[name="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

export const badge = (state) => make(`span.badge.${state}`, state.replace("-", " "));
export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const cut = (text, longest) => (text.length > longest ? `${text.slice(0, longest)}…` : text);
export const shortName = (name) => name.split(".")[0];

export function when(iso) {
  const moment = new Date(iso);
  const today = moment.toDateString() === new Date().toDateString();
  const day = today ? {} : { weekday: "short", day: "numeric", month: "short", year: "numeric" };
  const text = moment.toLocaleString(undefined, { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  return make("time", { dateTime: iso, title: moment.toString() }, text);
}

/** Do something, and show in `place` why it failed. */
export async function reporting(place, work) {
  try {
    await work();
    place.textContent = "";
  } catch (error) {
    place.textContent = error.message;
  }
}
