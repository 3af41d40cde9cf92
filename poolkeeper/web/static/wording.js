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
/** What the form calls an option. @param {string} option */
export const labelOf = (option) => capital(option.replaceAll(/[-_]/g, " "));

/** @param {string} name */
const isWorkflow = (name) => session.workflows.some((each) => each.name === name);
/** @param {string} name */
const isOption = (name) => session.workflows.some((each) => name.replaceAll("-", "_") in each.arguments.properties);

/** @type {[RegExp, (whole: string, ...parts: string[]) => string][]} */
const TERMS = [
  [/Choose: poolkeeper retry \d+, skip \d+ HOST, or cancel \d+/g, () => "Retry it, skip a host, or cancel it"],
  [/Otherwise: cancel \d+, or undo \d+/g, () => "Otherwise cancel it, or undo it"],
  [/To try again: poolkeeper retry \d+/g, () => "It can be retried"],
  [/: poolkeeper (retry|approve) \d+/g, (_, verb) => `, press “${capital(verb)}”`],
  [/`poolkeeper runs`/g, () => "“Runs”"],
  [/`poolkeeper thaw`/g, () => "it is thawed"],
  [
    /`?poolkeeper ([a-z-]+)`?(?=[.,]|$| on| prompts)/g,
    (whole, name) => (isWorkflow(name) ? `the workflow “${name}”` : whole),
  ],
  [
    /(?<=^| needs )[A-Z]+(?=[:.])/g,
    (name) => (isOption(name.toLowerCase()) ? `“${capital(name.toLowerCase())}”` : name),
  ],
  // What is in single quotes was typed by someone, and stays as it is.
  [
    /(?<!\w)'[^']*'(?!\w)|(?<![\w-])--([a-z][a-z-]*)/g,
    (whole, name) => (name && isOption(name) ? `“${labelOf(name)}”` : whole),
  ],
];

/** The server speaks of flags and commands. Here they are fields and buttons. @param {string} text */
export const inPageTerms = (text) => TERMS.reduce((said, [pattern, term]) => said.replace(pattern, term), text);
