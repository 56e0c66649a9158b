import { counted, grouped } from "../../../cli/text.ts";
import { messageOf } from "../../../data/errors.ts";
import type { Invariant, PipelineOptions } from "../options.ts";
import { outputOf, type Subject } from "../subjects/subject.ts";
import { readWhenUp } from "../wait.ts";
import { compare, type Difference, isLetters, type Output, sizeOf, type TableAudit } from "./compare.ts";
import type { Findings } from "./findings.ts";
import { checkInvariants } from "./invariants.ts";

export interface Audit {
  readonly tables: readonly TableAudit[];
  readonly differences: readonly Difference[];
}

function differs({ lost, doubled }: TableAudit): boolean {
  return !!lost || !!doubled;
}

/** Needs no undisturbed run, so a fault that both runs share still shows. */
function auditRecords({ feeds, loaded }: Subject, output: Output, findings: Findings): void {
  const produced = feeds.reduce((sum, { count }) => sum + count, 0);
  const malformed = feeds.flatMap((feed) => feed.malformed);
  const balance = new Map<string, number>();
  for (const payload of malformed) balance.set(payload, (balance.get(payload) ?? 0) - 1);
  for (const [row, count] of [...output].flatMap(([table, rows]) => (isLetters(table) ? [...rows] : []))) {
    const { payload } = JSON.parse(row);
    if (balance.has(payload)) balance.set(payload, (balance.get(payload) as number) + count);
  }
  for (const [payload, surplus] of balance) {
    if (surplus !== 0)
      findings.fail("records", `"${payload}" is ${surplus < 0 ? "missing from" : "repeated in"} the dead letters.`);
  }
  if (loaded !== produced)
    findings.fail("records", `The loader took ${grouped(loaded)} of ${counted(produced, "record")}.`);
  findings.checked(
    "records",
    `${counted(produced, "record")}, ${grouped(malformed.length)} of them malformed on purpose`,
  );
}

/** Lets the user's own tools at the output. */
export async function inspect({ stores }: Subject, findings: Findings, afterwards: PipelineOptions["afterwards"]) {
  try {
    await afterwards?.(stores.map(({ kind, outlet }) => ({ kind, place: outlet.place(false) })));
  } catch (error) {
    findings.fail("invariants", `The output was found wrong afterwards: ${messageOf(error)}`);
  }
}

/** Judges the output once all input is loaded. */
export async function audit(
  subject: Subject,
  findings: Findings,
  atEnd: Readonly<Record<string, Invariant>>,
): Promise<Audit> {
  const [output, expected] = await Promise.all([outputOf(subject.stores), subject.undisturbed()]);
  const problems = await readWhenUp(subject.stores[0].outlet, (snapshot) => checkInvariants(atEnd, snapshot));
  for (const problem of problems) findings.fail("invariants", problem);
  auditRecords(subject, output, findings);

  const rows = [...output].reduce((sum, [table, held]) => sum + (isLetters(table) ? 0 : sizeOf(held)), 0);
  if (rows === 0) {
    findings.fail(
      "output",
      "No row reached any table, so the run shows nothing. Give input that the steps let through.",
    );
  }
  if (!expected) {
    findings.skip("output", "the pipeline is not deterministic");
    return { tables: [...output].map(([table, held]) => ({ table, rows: sizeOf(held) })), differences: [] };
  }

  const result = compare(expected, output, subject.feeds);
  findings.checked("output", counted(rows, "row"));
  if (!result.tables.some(differs)) return result;
  if (compare(expected, (await subject.undisturbed()) as Output, []).tables.some(differs)) {
    const advice = "Give invariants, and say that it is not deterministic.";
    findings.fail("output", `Two undisturbed runs differ too, so the pipeline's output cannot be compared. ${advice}`);
    return { ...result, differences: [] };
  }
  for (const { table, lost = 0, doubled = 0 } of result.tables.filter(differs)) {
    const what = `${table} has ${grouped(lost)} lost and ${grouped(doubled)} doubled or wrong rows.`;
    for (const check of ["output", "records"] as const) findings.fail(check, what);
  }
  return result;
}
