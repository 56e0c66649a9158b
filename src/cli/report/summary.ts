import ms from "ms";
import type { Conflict } from "../../data/errors.ts";
import type { Outcome } from "../../runtime/events.ts";
import type { Totals } from "../../sinks/ledger.ts";
import { explainError } from "../fault.ts";
import type { Job } from "../job.ts";
import { counted, grouped, oneLine } from "../text.ts";

const REASONS_SHOWN = 5;

/** These fields come first in an envelope. To add or ignore them, as their reason suggests, would load no row of it. */
const ENVELOPE_REFUSED = /Field "(before|schema)" (is not in the schema|has no column)/;
const ENVELOPE_ADVICE =
  "If the records come from Debezium or Kafka Connect, pass --format debezium or --format connect-json instead.";

export function totalsText({ records, rows, deadLetters }: Totals): string {
  return `${counted(records, "record")} read, ${counted(rows, "row")} written, ${counted(deadLetters, "dead letter")}`;
}

export function conflictLines(conflicts: readonly Conflict[]): string[] {
  return conflicts.flatMap(({ what, consequence }) => [
    `  ${oneLine(what)}`,
    `    If accepted: ${oneLine(consequence)}`,
  ]);
}

export function reasonLines(reasons: Outcome["reasons"]): string[] {
  const shown = reasons.slice(0, REASONS_SHOWN);
  const width = Math.max(0, ...shown.map(({ count }) => grouped(count).length));
  return shown.map(({ reason, count }) => `  ${grouped(count).padStart(width)} × ${oneLine(reason)}`);
}

function whereLines(pipeline: string, lead: string): string[] {
  const database = { postgres: "the database", duckdb: "the DuckDB file" }[lead];
  if (!database) return [`The refused records are kept with the ledger, in ${lead}.`];
  return [
    `The refused records are kept in ${database}:`,
    `  SELECT origin, reason, payload FROM onceflow.dead_letters WHERE pipeline = '${pipeline.replaceAll("'", "''")}';`,
  ];
}

/** The commonest reasons, and where to find the records. Shards name no lead, since theirs is always PostgreSQL. */
export function deadLetterLines(
  { pipeline, lead = "postgres", reasons }: Pick<Outcome, "pipeline" | "lead" | "reasons">,
  job: Job,
): string[] {
  return [
    ...reasonLines(reasons),
    ...whereLines(pipeline, lead),
    ...job.suggest("To look at them, before you replay or discard them", "dead-letters list"),
  ];
}

function endingLines(outcome: Outcome, job: Job, milliseconds: number): string[] {
  const { records, rows } = outcome.committed;
  const time = milliseconds < 120_000 ? `${(milliseconds / 1000).toFixed(1)}s` : ms(milliseconds);
  const totals = totalsText(outcome.committed);
  const before = records > 0 ? [`Committed before that: ${totals}.`] : [];
  switch (outcome.kind) {
    case "done":
      return [records + rows === 0 ? `Done in ${time}: nothing new to read.` : `Done in ${time}: ${totals}.`];
    case "stopped":
      return [`Stopped after ${time}: ${totals}. The same command resumes.`];
    case "replaced":
      return [`Another copy of ${outcome.pipeline} has taken over, so this one has stopped.`, ...before];
    case "failed":
      return [`error: ${explainError(outcome.error)}`, ...before];
    case "conflict":
      return [
        `error: ${outcome.pipeline} has stopped, since it could not go on exactly once.`,
        ...conflictLines(outcome.conflicts),
        ...job.suggest("To review this and accept it", "resolve"),
        ...before,
      ];
  }
}

export function summaryText(outcome: Outcome, job: Job, milliseconds: number): string {
  const refused = outcome.committed.deadLetters > 0 ? deadLetterLines(outcome, job) : [];
  const text = [...endingLines(outcome, job, milliseconds), ...refused].join("\n");
  return ENVELOPE_REFUSED.test(text) ? `${text}\n${ENVELOPE_ADVICE}` : text;
}
