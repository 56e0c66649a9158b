import { isWorkflow, loadExported } from "../../runtime/program.ts";
import { stagedStatus } from "../../staged/status.ts";
import type { Job } from "../job.ts";
import { showStatus } from "../status.ts";
import { print } from "../text.ts";
import { tableLines } from "./lines.ts";

/** `onceflow status`. A staged run's part comes first, since it needs no server. */
export async function showAnyStatus(job: Job, asJson = false): Promise<number> {
  if (isWorkflow(await loadExported(job.program))) return (await import("./workflow.ts")).showWorkflow(job, asJson);
  const staged = await stagedStatus(job.program, job.options);
  if (staged && !asJson) {
    const rows = staged.stages.map((stage) => [stage.step, stage] as const);
    print([`Staged run of ${staged.startedAt}, which has not succeeded yet`, ...tableLines(rows), ""]);
  }
  return showStatus(job, asJson, { staged });
}
