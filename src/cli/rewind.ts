import { rewind } from "../runtime/rewind.ts";
import { EXIT } from "./exit.ts";
import type { Flags } from "./flags.ts";
import type { Job } from "./job.ts";
import { counted, print } from "./text.ts";

/** `onceflow rewind`. */
export async function rewindJob(job: Job, { to, keep, by, yes }: Flags): Promise<number> {
  const result = await rewind(job.program, { ...job.options, to: to as string, keep, by, confirm: yes });
  const { pipeline, from, tables, kept, steps, reread, deadLetters, corrections, applied } = result;
  print([
    `Rewinding ${pipeline} to ${from ?? "its start"}:`,
    ...tables.map(({ name, field, rows }) =>
      from
        ? `  deletes ${counted(rows, "row")} of ${name}, whose ${field} is that time or later`
        : `  deletes every row of ${name}: ${counted(rows, "row")}`,
    ),
    ...kept.map((name) => `  leaves ${name} as it is`),
    ...(steps.length > 0 ? [`  drops the state of ${steps.join(", ")}`] : []),
    ...(deadLetters > 0 ? [`  sets ${counted(deadLetters, "dead letter")} aside, unless refused again`] : []),
    ...(corrections > 0 ? [`  brings back ${counted(corrections, "replayed correction")}`] : []),
    `  has the next run read ${counted(reread, "offset")} again`,
    ...(applied
      ? job.suggest("This is done and recorded. To rebuild the rows", job.verb)
      : job.suggest("Nothing has been changed. To go ahead", "rewind", "--yes")),
  ]);
  return applied ? EXIT.done : EXIT.fault;
}
