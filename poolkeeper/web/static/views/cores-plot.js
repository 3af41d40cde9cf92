// The cores of a run's hosts: in service, busy while they drain, and idle.

import { html } from "../html.js";
import { CLOCK } from "../parts.js";
import { useEffect, useRef, useState } from "../vendor/hooks.js";
import { figure } from "../wording.js";

/** @typedef {import("../vendor/uplot.js").default} Plot */

const HEIGHT = 240;
const DAY = 86400;
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { weekday: "short", ...CLOCK });

/** The library would write them the American way. @param {Plot} plot @param {number[]} times */
function timesOnAxis(plot, times) {
  const isLong = (plot.scales.x.max ?? 0) - (plot.scales.x.min ?? 0) > DAY;
  const second = times[1] - times[0] < 60 ? "2-digit" : undefined;
  const format = isLong ? DAY_AND_TIME : new Intl.DateTimeFormat(undefined, { ...CLOCK, second });
  return times.map((time) => format.format(time * 1000));
}

/** @param {{cores: Api.CoreUse}} props */
export function CoresPlot({ cores }) {
  const place = useRef(/** @type {HTMLElement | null} */ (null));
  const [plot, setPlot] = useState(/** @type {Plot | null} */ (null));

  useEffect(() => {
    const stop = new AbortController();
    if (place.current) draw(place.current, stop.signal).then(setPlot);
    return () => stop.abort();
  }, []);
  useEffect(() => {
    // Each figure holds until the next time, so the last is given twice.
    const lines = [cores.in_service, cores.busy, cores.idle].map((each) => [...each, each[each.length - 1]]);
    plot?.setData([cores.times, ...lines]);
  }, [plot, cores]);

  const coreSeconds = cores.idle.reduce((sum, idle, at) => sum + idle * (cores.times[at + 1] - cores.times[at]), 0);
  const most = Math.max(...cores.idle);
  return html`
    <div class="plot" ref=${place} />
    <p class="quiet">Idle core-hours: ${figure(coreSeconds / 3600)}. Most cores idle at once: ${figure(most)}.</p>`;
}

/** The library is large, so only a view with a plot loads it. @param {HTMLElement} place @param {AbortSignal} stop */
async function draw(place, stop) {
  const { default: uPlot } = await import("../vendor/uplot.js");
  if (stop.aborted) return null;
  const axis = {
    stroke: () => getComputedStyle(place).color,
    grid: { stroke: "#8883", width: 1 },
    ticks: { show: false },
  };
  const line = { paths: uPlot.paths.stepped?.({ align: 1 }), width: 2, points: { show: false } };
  const size = () => ({ width: place.clientWidth, height: HEIGHT });
  const plot = new uPlot(
    {
      ...size(),
      axes: [{ ...axis, values: timesOnAxis, space: 70 }, axis],
      scales: { y: { range: (_, __, most) => [0, Math.max(1, most) * 1.05] } },
      cursor: { drag: { x: false } },
      series: [
        { value: (_, time) => (time ? DAY_AND_TIME.format(time * 1000) : "--") },
        { ...line, label: "In service (dotted)", stroke: "#3aa675", dash: [2, 4] },
        { ...line, label: "Busy, draining (dashed)", stroke: "#d18f0c", dash: [8, 4] },
        { ...line, label: "Idle (filled)", stroke: "#3b78e0", fill: "#3b78e040" },
      ],
    },
    [[], [], [], []],
    place,
  );
  const resizing = new ResizeObserver(() => plot.width === place.clientWidth || plot.setSize(size()));
  resizing.observe(place);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(), { signal: stop });
  stop.addEventListener("abort", () => {
    resizing.disconnect();
    plot.destroy();
  });
  return plot;
}
