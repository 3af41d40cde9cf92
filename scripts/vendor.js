// Copies the page's libraries from node_modules into the Python package, so that installing needs no Node.
// With --check it only says whether the copies are up to date.

import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const top = join(import.meta.dirname, "..");
const vendor = join(top, "poolkeeper/web/static/vendor");
const read = (path) => readFileSync(join(top, "node_modules", path), "utf8");

// A browser finds a module only by its path, and the source maps are not shipped.
const forBrowser = (path) =>
  read(path)
    .replaceAll('from"preact"', 'from"./preact.js"')
    .replace(/\/\/# sourceMappingURL=.*\n?/, "");

const licence = (name) => `${name} ${JSON.parse(read(`${name}/package.json`)).version}\n\n${read(`${name}/LICENSE`)}`;

const files = {
  "preact.js": forBrowser("preact/dist/preact.mjs"),
  "preact.d.ts": 'export * from "preact";\n',
  "hooks.js": forBrowser("preact/hooks/dist/hooks.mjs"),
  "hooks.d.ts": 'export * from "preact/hooks";\n',
  "preact.LICENSE": licence("preact"),
  "htm.js": forBrowser("htm/dist/htm.mjs"),
  "htm.d.ts": 'export { default } from "htm";\n',
  "htm.LICENSE": licence("htm"),
  "uplot.js": forBrowser("uplot/dist/uPlot.esm.js"),
  "uplot.d.ts": 'export { default } from "uplot";\n',
  "uplot.css": read("uplot/dist/uPlot.min.css"),
  "uplot.LICENSE": licence("uplot"),
};

if (process.argv.includes("--check")) {
  const copy = (name) => existsSync(join(vendor, name)) && readFileSync(join(vendor, name), "utf8");
  const stale = [...new Set([...Object.keys(files), ...readdirSync(vendor)])].filter((n) => copy(n) !== files[n]);
  if (stale.length) {
    console.error(`Not as in package.json: ${stale.join(", ")}. Run: npm run vendor`);
    process.exit(1);
  }
} else {
  rmSync(vendor, { recursive: true, force: true });
  mkdirSync(vendor);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(vendor, name), text);
}
