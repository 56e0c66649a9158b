// Draws the comparison with Flink from the JSON results in the first argument, as an SVG file at the second.
import { readFileSync, writeFileSync } from "node:fs";
import type { Result } from "../work.ts";

const SECTIONS: Record<string, Record<string, string>> = {
  "Kafka to PostgreSQL, records a second": {
    append: "Append",
    "append-key": "Append, primary key",
    upsert: "Upsert, hot keys",
    wide: "Wide rows",
    zstd: "zstd",
    avro: "Avro",
  },
  "Nexmark, records a second": {
    q0: "q0, pass through",
    q1: "q1, conversion",
    q2: "q2, selection",
    q3: "q3, join",
    q4: "q4, average price",
    q5: "q5, hot items",
    q7: "q7, highest bid",
    q8: "q8, new users",
    nexmark: "Geometric mean",
  },
  "Less is better": {
    memory: "Peak memory",
    recovery: "Recovery, no state",
    "recovery-state": "Recovery, with state",
    latency: "Latency, p99",
  },
};

const [WIDTH, LEFT, BARS, ROW] = [760, 170, 400, 22];

// The background changes with the ink, so the chart can be read on a page of either colour.
const STYLE = `
  svg { font: 13px system-ui, sans-serif; --paper: #fff; --ink: #1f2328; --faint: #59636e; --win: #0969da; --loss: #bc4c00 }
  @media (prefers-color-scheme: dark) { svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --win: #4493f8; --loss: #f0883e } }
  text { fill: var(--ink) } .head { font-weight: 600 } .faint { fill: var(--faint) } line { stroke: var(--ink) }
  .paper { fill: var(--paper) } .win { fill: var(--win) } .loss { fill: var(--loss) }`;

const [input, output] = process.argv.slice(2);
if (!output) throw new Error("Give the JSON file of the results, and the SVG file to write.");
const results = (JSON.parse(readFileSync(input, "utf8")) as Result[]).filter(({ against }) => against === "flink");
if (results.length === 0) throw new Error(`${input} has no results against Flink.`);

const advantage = ({ ratio, lowerIsBetter }: Result) => (lowerIsBetter ? 1 / ratio : ratio);
const most = Math.max(1, ...results.map(advantage));
const x = (times: number) => Math.round(LEFT + (BARS * times) / most);
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function figures({ onceflow, other, unit, lowerIsBetter }: Result): string {
  if (!lowerIsBetter) return `${short.format(onceflow)} / ${short.format(other)}`;
  return `${[onceflow, other].map((figure) => Math.round(figure).toLocaleString("en")).join(" / ")} ${unit.split(" ")[0]}`;
}

const TITLE = "How many times better Onceflow is than Flink";
const shapes = [
  `<text x="12" y="24" class="head">${TITLE}. The line is Flink.</text>`,
  `<text x="${WIDTH - 12}" y="24" text-anchor="end" class="faint">Onceflow / Flink</text>`,
];
let y = 24;
for (const [heading, labels] of Object.entries(SECTIONS)) {
  const rows = Object.keys(labels).flatMap((name) => results.find(({ work }) => work === name) ?? []);
  if (rows.length === 0) continue;
  y += 1.5 * ROW;
  shapes.push(`<text x="12" y="${y}" class="head">${heading}</text>`);
  const top = y + 6;
  for (const row of rows) {
    const times = advantage(row);
    y += ROW;
    shapes.push(
      `<text x="12" y="${y}">${labels[row.work]}</text>`,
      `<rect x="${LEFT}" y="${y - 12}" width="${x(times) - LEFT}" height="15" class="${times < 1 ? "loss" : "win"}"/>`,
      `<text x="${x(Math.max(1, times)) + 6}" y="${y}">${times.toFixed(times < 10 ? 2 : 1)}×</text>`,
      `<text x="${WIDTH - 12}" y="${y}" text-anchor="end" class="faint">${figures(row)}</text>`,
    );
  }
  shapes.push(`<line x1="${x(1)}" x2="${x(1)}" y1="${top}" y2="${y + 7}"/>`);
}

writeFileSync(
  output,
  `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" viewBox="0 0 ${WIDTH} ${y + ROW}" role="img">
<title>${TITLE}</title>
<style>${STYLE}
</style>
<rect width="100%" height="100%" rx="6" class="paper"/>
${shapes.join("\n")}
</svg>
`,
);
