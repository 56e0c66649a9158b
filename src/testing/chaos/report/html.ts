import { counted, grouped } from "../../../cli/text.ts";
import { type Markup, markup } from "./markup.ts";
import { plot } from "./plot.ts";
import type { ChaosReport } from "./report.ts";
import { checkpointsBefore, leftOutOf, natureOf, outcomeOf, recoveryOf, seconds, verdictOf } from "./text.ts";

const STYLE = markup`
  :root { color-scheme: light dark; --soft: light-dark(#59636e, #9198a1); --line: light-dark(#d8dee4, #3d444d);
    --good: light-dark(#1a7f37, #3fb950); --bad: light-dark(#cf222e, #ff7b72); --blue: light-dark(#0969da, #58a6ff) }
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 2rem auto; padding: 0 1rem }
  h1 { font-size: 1.6rem; margin: 0 } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem }
  p { margin: .4rem 0 } code { font: 13px ui-monospace, monospace; overflow-wrap: anywhere }
  .scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
  th, td { text-align: left; vertical-align: top; padding: .3rem .9rem .3rem 0; border-bottom: 1px solid var(--line) }
  th, .skipped, figcaption { color: var(--soft); font-weight: 500 }
  .number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap } .word { white-space: nowrap }
  .passed { color: var(--good) } .failed { color: var(--bad) }
  figure { margin: 1.5rem 0 0 } svg { width: 100%; min-width: 640px } svg text { font-size: 12px; fill: var(--soft) }
  .grid { stroke: var(--line) } .produced, .loaded { fill: none; pointer-events: none }
  .produced { stroke: var(--soft); stroke-dasharray: 4 3 } .loaded { stroke: var(--blue); stroke-width: 2 }
  .band { fill: #d4a72c26 } .band path { stroke: #bf8700 } .band:hover { fill: #d4a72c66 } .stuck { fill: #cf222e26 }`;

type Cell = Markup | string;

/** A heading that ends in a space marks a column of numbers. */
function table(title: string, heads: readonly string[], rows: readonly (readonly Cell[])[]): Markup {
  if (rows.length === 0) return markup``;
  const kind = (column: number) => (heads[column].endsWith(" ") ? "number" : "");
  return markup`<h2>${title}</h2><div class="scroll"><table>
    <tr>${heads.map((head, column) => markup`<th class="${kind(column)}">${head}</th>`)}</tr>
    ${rows.map((row) => markup`<tr>${row.map((cell, column) => markup`<td class="${kind(column)}">${cell}</td>`)}</tr>\n`)}
  </table></div>`;
}

/** One page that needs no other file, and runs no script. */
export function reportHtml(report: ChaosReport): string {
  const { subject, passed, checks, tables, differences, faults, restarts, repeat } = report;
  const figure = (count: number | undefined) => (count === undefined ? "" : grouped(count));
  const checkRows = checks.map(({ status, title, detail, problems }) => [
    markup`<b class="${status}">${status}</b>`,
    title,
    status === "failed" ? markup`${problems.map((problem) => markup`<div>${problem}</div>`)}` : detail,
  ]);
  const tableRows = tables.map(({ table, rows, lost, doubled }) => [table, ...[rows, lost, doubled].map(figure)]);
  const differenceRows = differences.map((difference) => [
    natureOf(difference),
    markup`<span class="word">${difference.origins.join(" or ") || "no single record"}</span>`,
    difference.table,
    figure(difference.expected),
    figure(difference.found),
    markup`<code>${difference.row}</code>`,
  ]);
  const faultRows = faults.map((fault, index) => [
    figure(index + 1),
    seconds(fault.at),
    figure(checkpointsBefore(report, index)),
    markup`<span class="word">${fault.kind}</span>`,
    figure(fault.pending),
    fault.recovery === undefined ? "" : seconds(fault.recovery),
    outcomeOf(fault),
  ]);
  return markup`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Chaos report: ${subject}</title><style>${STYLE}</style>
<h1 class="${passed ? "passed" : "failed"}">${verdictOf(report)}</h1>
<p><code>${subject}</code></p>
<p>${recoveryOf(report)} ${restarts > 0 ? `The command ended by itself ${counted(restarts, "time")}.` : ""}</p>
<p>To repeat: <code>${repeat}</code></p>
<figure><div class="scroll">${plot(report)}</div><figcaption>Records produced (dashed) and loaded (blue, a step for each checkpoint).
A numbered band runs from a fault's strike until the output had caught up.</figcaption></figure>
${table("Checks", ["Result", "Check", "Detail"], checkRows)}
${table("Tables", ["Table", "Rows ", "Lost ", "Doubled "], tableRows)}
${table("Timeline", ["# ", "Time ", "Checkpoints before ", "Fault", "Pending ", "Recovery ", "Proof"], faultRows)}
${leftOutOf(report).map((line) => markup`<p class="skipped">${line}</p>`)}
${table("Lost and doubled rows", ["What", "Origin", "Table", "Expected ", "Found ", "Row"], differenceRows)}
</html>
`.html;
}
