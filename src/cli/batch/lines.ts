import ms from "ms";
import type { StageStatus } from "../../staged/status.ts";
import type { ActionStatus } from "../../workflow/run.ts";
import { amount } from "../report/progress.ts";
import { counted, oneLine } from "../text.ts";

type Standing = Omit<StageStatus, "step"> | ActionStatus;

/** What is known of a stage or an action besides its state. */
function factsOf(standing: Standing): string {
  const { rows, deadLetters, milliseconds, state, error } = standing;
  const bytes = "bytes" in standing ? standing.bytes : undefined;
  const facts = [
    rows !== undefined && counted(rows, "row"),
    !!deadLetters && counted(deadLetters, "dead letter"),
    bytes !== undefined && `${amount(bytes, "bytes")} spooled`,
    state === "completed" && milliseconds !== undefined && ms(milliseconds),
    error !== undefined && oneLine(error),
  ];
  return facts.filter(Boolean).join(", ");
}

export function changeText(name: string, standing: Standing, earlier: boolean): string {
  const facts = standing.state === "running" ? "" : factsOf(standing);
  return `${oneLine(name)}: ${standing.state}${earlier ? " before" : ""}${facts && ` (${facts})`}`;
}

export function tableLines(rows: readonly (readonly [name: string, standing: Standing])[]): string[] {
  const width = Math.max(...rows.map(([name]) => oneLine(name).length));
  return rows.map(([name, standing]) =>
    `  ${oneLine(name).padEnd(width)}  ${standing.state.padEnd("completed".length)}  ${factsOf(standing)}`.trimEnd(),
  );
}
