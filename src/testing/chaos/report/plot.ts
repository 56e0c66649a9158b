import { grouped } from "../../../cli/text.ts";
import { type Markup, markup } from "./markup.ts";
import type { ChaosReport } from "./report.ts";
import { outcomeOf, seconds } from "./text.ts";

const [WIDTH, HEIGHT] = [1000, 340];
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 16, 26, 28];
/** A fault's number is left out if it would run into the one before. */
const LABEL_WIDTH = 16;

/** Round values from 0 up to `most`. */
function ticks(most: number): number[] {
  const unit = 10 ** Math.floor(Math.log10(most / 2));
  const step = unit * ([1, 2, 5].find((factor) => most / (unit * factor) <= 8) as number);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

/** Records produced and loaded over time, with a band from each strike until the output had caught up. */
export function plot({ checkpoints, faults }: ChaosReport): Markup {
  const last = Math.max(2000, checkpoints.at(-1)?.at ?? 0, ...faults.map(({ at, recovery = 0 }) => at + recovery));
  const most = checkpoints.reduce((high, { produced, loaded }) => Math.max(high, produced, loaded), 2);
  const x = (at: number) => Number((LEFT + (at / last) * (WIDTH - LEFT - RIGHT)).toFixed(1));
  const y = (count: number) => Number((HEIGHT - BOTTOM - (count / most) * (HEIGHT - TOP - BOTTOM)).toFixed(1));
  const start = `M${x(0)} ${y(0)}`;

  let labelled = -Infinity;
  const bands = faults.map((fault, index) => {
    const { at, kind, recovery } = fault;
    const width = Math.max(1, x(recovery === undefined ? last : at + recovery) - x(at)).toFixed(1);
    const room = x(at) - labelled >= LABEL_WIDTH;
    if (room) labelled = x(at);
    return markup`<g class="${recovery === undefined ? "band stuck" : "band"}">
      <title>${index + 1}. ${kind} at ${seconds(at)}: ${outcomeOf(fault)}</title>
      <rect x="${x(at)}" y="${TOP}" width="${width}" height="${y(0) - TOP}"/><path d="M${x(at)} ${TOP - 4}V${y(0)}"/>
      ${room ? markup`<text x="${x(at)}" y="${TOP - 8}" text-anchor="middle">${index + 1}</text>` : ""}</g>`;
  });

  return markup`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Records produced and loaded over time, with the faults">
    ${ticks(most).map(
      (count) => markup`<path class="grid" d="M${LEFT} ${y(count)}H${WIDTH - RIGHT}"/>
        <text x="${LEFT - 8}" y="${y(count) + 4}" text-anchor="end">${grouped(count)}</text>`,
    )}
    ${ticks(last / 1000).map((at) => markup`<text x="${x(at * 1000)}" y="${HEIGHT - 8}" text-anchor="middle">${at} s</text>`)}
    ${bands}
    <path class="produced" d="${start}${checkpoints.map(({ at, produced }) => `L${x(at)} ${y(produced)}`)}"/>
    <path class="loaded" d="${start}${checkpoints.map(({ at, loaded }) => `H${x(at)}V${y(loaded)}`)}"/>
  </svg>`;
}
