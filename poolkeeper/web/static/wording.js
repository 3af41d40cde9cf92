// Numbers and names in words, and the server's sentences in the page's terms.

import { session } from "./session.js";

const NUMBERS = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });

/** @param {number} number */
export const figure = (number) => NUMBERS.format(number);
/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** Names that fold into no range can fill 100 kB. @param {string} text */
export const cut = (text, longest = 150) => (text.length > longest ? `${text.slice(0, longest)}…` : text);
/** @param {string} name */
export const shortName = (name) => name.split(".")[0];
/** Such as 5m 40s. @param {string} time */
export function ageOf(time) {
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(time)) / 1000));
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m ${seconds % 60}s`;
}
/** What the form calls an option. @param {string} option */
export const labelOf = (option) => capital(option.replaceAll(/[-_]/g, " "));

/** @param {string} name */
const isWorkflow = (name) => session.workflows.some((each) => each.name === name);
/** @param {string} name */
const isOption = (name) => session.workflows.some((each) => name.replaceAll("-", "_") in each.arguments.properties);

// What is in single quotes was typed by someone, and stays as it is.
const FLAG = /(?<!\w)'[^']*'(?!\w)|(?<![\w-])--([a-z][a-z-]*)/g;
const FIELD = /(?<!\w)'[^']*'(?!\w)|`([a-z_]+)`/g;

/** @param {string} whole @param {string} name */
const asLabel = (whole, name) => (name && isOption(name) ? `“${labelOf(name)}”` : whole);

/** The API's errors name its fields, which the forms call by their labels. @param {string} error */
export const withLabels = (error) => error.replace(FIELD, asLabel);

/** @type {[RegExp, (whole: string, ...parts: string[]) => string][]} */
const TERMS = [
  [/Choose: poolkeeper retry \d+, skip \d+ HOST, or cancel \d+/g, () => "Retry it, skip a host, or cancel it"],
  [/Otherwise: cancel \d+, or undo \d+/g, () => "Otherwise cancel it, or undo it"],
  [/To try again: poolkeeper retry \d+/g, () => "It can be retried"],
  [/: poolkeeper (retry|approve) \d+/g, (_, verb) => `, press “${capital(verb)}”`],
  [/: poolkeeper rearm [\w-]+/g, () => ", press “Rearm all”"],
  [/`poolkeeper runs`/g, () => "“Runs”"],
  [/`poolkeeper thaw`/g, () => "it is thawed"],
  [
    /`?poolkeeper ([a-z-]+)`?(?=[.,]|$| on| prompts)/g,
    (whole, name) => (isWorkflow(name) ? `the workflow “${name}”` : whole),
  ],
  [FLAG, asLabel],
];

/** The server speaks of flags and commands. Here they are fields and buttons. @param {string} text */
export const inPageTerms = (text) => TERMS.reduce((said, [pattern, term]) => said.replace(pattern, term), text);
