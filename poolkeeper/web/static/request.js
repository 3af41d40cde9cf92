// A form for each workflow, made from its schema. Nothing starts until its plan has been shown.

import { call } from "./api.js";
import { $, capital, counted, draw, make, reporting } from "./dom.js";
import { plan } from "./run.js";

const KEPT_ACROSS_WORKFLOWS = ["hosts", "except", "constraint", "reason", "at", "window"];

const dialog = $("dialog");
const problem = $("#request .problem");
let workflows, pool, isAdmin;
let fields = new Map();
let edits = 0;

export function setUpRequests(chosenPool, me, offered) {
  [pool, isAdmin, workflows] = [chosenPool, me.role === "admin", offered];
  workflows.sort((one, other) => one.name.localeCompare(other.name));
  const menu = $("#workflow");
  menu.append(...workflows.map(({ name }) => new Option(name, name, false, name === "offline")));
  menu.onchange = () => drawForm(Object.fromEntries(KEPT_ACROSS_WORKFLOWS.map((name) => [name, fields.get(name)?.value])));
  // The browser cannot point at a bad field that is folded away.
  $("#request").addEventListener("invalid", unfold, { capture: true });
  $("#request").oninput = forgetPreview;
  $("#request").onsubmit = (event) => {
    event.preventDefault();
    working($("#show-plan"), preview);
  };
  $("#close").onclick = () => dialog.close();
}

export function openRequest(values = {}) {
  drawForm(values);
  dialog.showModal();
}

const unfold = () => ($("#fields details").open = true);
const schema = () => workflows.find(({ name }) => name === $("#workflow").value).arguments;

function drawForm(values) {
  const { description, properties, required } = schema();
  const offered = Object.entries(properties).filter(([, option]) => isAdmin || !option.contentMediaType);
  fields = new Map(offered.map(([name, option]) => [name, control(name, option, required.includes(name))]));
  fields.forEach((field, name) => values[name] && (field.value = values[name]));
  const labelled = ([name, { description }]) => {
    const [field, title] = [fields.get(name), capital(name.replaceAll("_", " "))];
    const help = make("small.quiet", { id: `help-${name}` }, description);
    field.setAttribute("aria-describedby", help.id);
    return make("div", field.type === "checkbox" ? make("label.tick", field, title) : make("label", title, field), help);
  };
  const main = ([name]) => ["hosts", "reason", ...required].includes(name);
  const rest = offered.filter((each) => !main(each));
  $("#about").textContent = description;
  $("#fields").replaceChildren(
    ...offered.filter(main).map(labelled),
    make("details", make("summary", counted(rest.length, "more option")), make("div.options", rest.map(labelled))),
  );
  if (rest.some(([name]) => values[name])) unfold();
  forgetPreview();
}

function control(name, option, required) {
  if (option.type === "boolean") return make("input", { type: "checkbox", checked: option.default });
  if (option.enum) {
    const unset = option.default === undefined ? [""] : [];
    return make("select", { required }, [...unset, ...option.enum].map((each) => new Option(each, each, false, each === option.default)));
  }
  const example = option.examples?.length ? `such as ${option.examples.join(" or ")}` : "";
  const settings = { required, spellcheck: false, autocapitalize: "off", placeholder: String(option.default ?? example) };
  const lines = option.contentMediaType || (option.type === "array" && name !== "hosts");
  return lines ? make("textarea", { ...settings, rows: 2, placeholder: "one on each line" }) : make("input", settings);
}

/** As on the command line, only what was given is sent, as text. */
function given() {
  const { properties } = schema();
  const valueOf = (field, option) => {
    if (option.type === "boolean") return field.checked;
    if (!field.value.trim()) return option.default;
    return option.type === "array" ? field.value.split("\n").filter((line) => line.trim()) : field.value.trim();
  };
  const values = [...fields].map(([name, field]) => [name, valueOf(field, properties[name])]);
  return Object.fromEntries(values.filter(([name, value]) => value !== properties[name].default));
}

function forgetPreview() {
  edits += 1;
  $("#preview").replaceChildren();
  problem.textContent = "";
  $("#go").hidden = true;
}

async function working(button, work) {
  button.disabled = true;
  await reporting(problem, work);
  button.disabled = false;
  if (!problem.textContent) return;
  unfold();
  problem.scrollIntoView({ block: "nearest" });
}

async function preview() {
  forgetPreview();
  const asOf = edits;
  const body = { pool, workflow: $("#workflow").value, arguments: given() };
  const shown = await call("previews", { body });
  if (asOf !== edits) return;
  const unhindered = shown.needs_approval ? "It begins once it is approved." : "It begins now, or when its hosts are free.";
  draw(
    $("#preview"),
    make("h3", `The plan, for ${counted(shown.hosts.length, "host")}`),
    make("p", shown.delay ? `It begins by ${shown.delay}.` : unhindered),
    plan(shown.stages, shown.notes),
  );
  // One key for each preview, so that pressing again after a lost answer makes no second run.
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const go = $("#go");
  go.textContent = shown.needs_approval ? "Ask for approval" : "Start";
  go.onclick = () =>
    working(go, async () => {
      const run = await call("runs", { body: { ...body, previewed_hosts: shown.hosts }, headers });
      dialog.close();
      location.hash = `run-${run.id}`;
    });
  go.hidden = false;
  // Not the button, or a second Enter would start a plan that nobody has read.
  $("#preview").focus();
}
