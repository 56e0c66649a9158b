import { fill, shape } from "./dom.ts";
import type { CheckpointView } from "./view.ts";
import { duration } from "./words.ts";

export const PHASES = ["barrier", "prepare", "snapshot", "decide", "follow"];

/** Room for the labels, in pixels. */
const [LEFT, TOP, BOTTOM] = [46, 8, 17];
/** A plot spans at least this many milliseconds or checkpoints, so that a young one does not jump about. */
const LEAST_SPAN = 30_000;
const LEAST_BARS = 30;

/** The next round number, whose half is round too. */
function ceiling(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * ([1, 2, 3, 4, 6, 8].find((factor) => factor * power >= Math.max(value, 2)) ?? 10);
}

interface Scale {
  /** From a share of the width, and from a value, to pixels. */
  x(share: number): number;
  y(value: number): number;
}

function plot(
  host: HTMLElement,
  highest: number,
  label: (value: number) => string,
  [from, to]: readonly string[],
  draw: (scale: Scale) => SVGElement[],
): void {
  const { clientWidth: width, clientHeight: height } = host;
  const most = ceiling(highest);
  const x = (share: number) => LEFT + share * (width - LEFT);
  const y = (value: number) => height - BOTTOM - (value / most) * (height - BOTTOM - TOP);
  const rules = [0, most / 2, most].flatMap((value) => [
    shape("line", { class: "rule", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 3.5, "text-anchor": "end" }, value === 0 ? "0" : label(value)),
  ]);
  const ends = [
    shape("text", { x: LEFT, y: height - 2 }, from),
    shape("text", { x: width, y: height - 2, "text-anchor": "end" }, to),
  ];
  fill(host, shape("svg", { width, height }, ...rules, ...ends, ...draw({ x, y })));
}

/** Points are times and values. */
export function plotLine(host: HTMLElement, points: readonly [number, number][], label: (value: number) => string) {
  const now = points.at(-1)?.[0] ?? 0;
  const span = Math.max(LEAST_SPAN, now - (points[0]?.[0] ?? now));
  plot(host, Math.max(0, ...points.map(([, value]) => value)), label, [`${duration(span)} ago`, "now"], ({ x, y }) => {
    if (points.length === 0) return [];
    const xOf = (at: number) => x(1 - (now - at) / span);
    const line = `M${points.map(([at, value]) => `${xOf(at)} ${y(value)}`).join("L")}`;
    return [
      shape("path", { class: "area", d: `${line}V${y(0)}H${xOf(points[0][0])}Z` }),
      shape("path", { class: "line", d: line }),
    ];
  });
}

export function timeOf({ phases }: CheckpointView): number {
  return PHASES.reduce((sum, phase) => sum + (phases[phase] ?? 0), 0);
}

export function plotCheckpoints(host: HTMLElement, checkpoints: readonly CheckpointView[]): void {
  const slots = Math.max(LEAST_BARS, checkpoints.length);
  const ends = [checkpoints.length < slots ? undefined : checkpoints[0], checkpoints.at(-1)];
  const labels = ends.map((checkpoint) => (checkpoint ? `#${checkpoint.epoch}` : ""));
  plot(host, Math.max(0, ...checkpoints.map(timeOf)), duration, labels, ({ x, y }) =>
    checkpoints.flatMap(({ epoch, phases }, index) => {
      const left = x((slots - checkpoints.length + index + 0.25) / slots);
      let below = 0;
      return PHASES.map((phase) => {
        const time = phases[phase] ?? 0;
        below += time;
        const box = { x: left, width: x(0.75 / slots) - x(0), y: y(below), height: y(0) - y(time) };
        return shape("rect", { class: phase, ...box }, shape("title", {}, `#${epoch} ${phase}: ${duration(time)}`));
      });
    }),
  );
}
