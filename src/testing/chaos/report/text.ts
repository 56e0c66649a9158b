import { counted, grouped, oneLine } from "../../../cli/text.ts";
import { groupBy } from "../../../data/tally.ts";
import type { Difference, TableAudit } from "../checks/compare.ts";
import type { ChaosReport, FaultRecord } from "./report.ts";

const SHOWN_DIFFERENCES = 10;
const SHOWN_ROW = 100;

export function seconds(milliseconds: number): string {
  return `${(milliseconds / 1000).toFixed(1)} s`;
}

export function outcomeOf({ fired, proof, recovery }: FaultRecord): string {
  if (recovery === undefined) return `no recovery${proof && `: ${proof}`}`;
  return fired ? proof : "missed, so it is tried again";
}

/** The checkpoints since the fault before. */
export function checkpointsBefore({ checkpoints, faults }: ChaosReport, index: number): number {
  return checkpoints.filter(({ at }) => at > (faults[index - 1]?.at ?? -1) && at <= faults[index].at).length;
}

export function verdictOf({ passed, faults, records, tables }: ChaosReport): string {
  const fired = counted(faults.filter(({ fired }) => fired).length, "fault");
  const total = (side: "lost" | "doubled") => grouped(tables.reduce((sum, table) => sum + (table[side] ?? 0), 0));
  const compared = tables.some(({ lost }) => lost !== undefined);
  const counts = compared ? `, ${total("lost")} lost, ${total("doubled")} doubled` : "";
  return `${passed ? "Passed" : "Failed"}: ${fired}, ${counted(records, "record")}${counts}`;
}

export function recoveryOf({ faults, checkpoints, duration }: ChaosReport): string {
  const times = faults.flatMap(({ fired, recovery }) => (fired ? (recovery ?? []) : [])).sort((a, b) => a - b);
  const run = `${counted(checkpoints.length, "checkpoint")} in ${seconds(duration)}.`;
  if (times.length === 0) return run;
  return `${run} From a strike until caught up: median ${seconds(times[times.length >> 1])}, longest ${seconds(times.at(-1) as number)}.`;
}

export function natureOf({ expected, found }: Difference): string {
  return found < expected ? "lost" : expected === 0 ? "wrong" : "doubled";
}

/** The faults that were left out, together by reason. */
export function leftOutOf({ leftOut }: ChaosReport): string[] {
  return groupBy(leftOut, ({ reason }) => reason).map((faults) => {
    const [{ reason }] = faults;
    const kinds = faults.map(({ kind }) => kind);
    const named = kinds.length > 8 ? `${kinds.slice(0, 2).join(", ")} and ${kinds.length - 2} more` : kinds.join(", ");
    return `Left out, since ${reason}: ${named}.`;
  });
}

export const TIMELINE_HEAD = `${"time".padStart(8)}  ${"fault".padEnd(23)} ${"pending".padStart(7)} ${"recovery".padStart(9)}  proof`;

/** One line of the timeline, under `TIMELINE_HEAD`. */
export function faultLine(fault: FaultRecord): string {
  const { at, kind, pending, recovery } = fault;
  const took = recovery === undefined ? "" : seconds(recovery);
  return `${seconds(at).padStart(8)}  ${kind.padEnd(23)} ${grouped(pending).padStart(7)} ${took.padStart(9)}  ${outcomeOf(fault)}`;
}

function tableLine({ table, rows, lost, doubled = 0 }: TableAudit): string {
  return `  ${table}: ${counted(rows, "row")}${lost === undefined ? "" : `, ${grouped(lost)} lost, ${grouped(doubled)} doubled`}`;
}

function differenceLine(difference: Difference): string {
  const { table, row, origins } = difference;
  const shown = row.length > SHOWN_ROW ? `${row.slice(0, SHOWN_ROW)}…` : row;
  return `  ${natureOf(difference)} in ${table}, from ${origins.join(" or ") || "no single record"}: ${shown}`;
}

/** All of the report but its timeline. */
export function summaryText(report: ChaosReport): string {
  const { checks, tables, differences, restarts, repeat } = report;
  const marks = { passed: "ok  ", failed: "FAIL", skipped: "--  " };
  const sections = [
    checks.flatMap(({ status, title, detail, problems }) => [
      `  ${marks[status]}  ${title}${detail && status !== "failed" ? ` (${detail})` : ""}`,
      ...problems.map((problem) => `        ${problem}`),
    ]),
    tables.map(tableLine),
    differences.slice(0, SHOWN_DIFFERENCES).map(differenceLine),
    [
      ...leftOutOf(report),
      ...(restarts > 0 ? [`The command ended by itself ${counted(restarts, "time")}, and was started again.`] : []),
      recoveryOf(report),
      `${verdictOf(report)}.`,
      `To repeat: ${repeat}`,
    ],
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? lines.map(oneLine).join("\n") : [])).join("\n\n");
}

/** The report for a terminal. */
export function reportText(report: ChaosReport): string {
  return [TIMELINE_HEAD, ...report.faults.map(faultLine), "", summaryText(report)].join("\n");
}
