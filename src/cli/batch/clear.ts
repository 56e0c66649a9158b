import { isWorkflow, loadExported } from "../../runtime/program.ts";
import { clearStaged } from "../../staged/api.ts";
import { clearWorkflow, workflowStatus } from "../../workflow/api.ts";
import { EXIT } from "../exit.ts";
import type { Flags } from "../flags.ts";
import type { Job } from "../job.ts";
import { print } from "../text.ts";

/** `onceflow clear`. */
export async function clearJob(job: Job, { yes, spool }: Flags): Promise<number> {
  const { name, state } = job.options;
  if (!isWorkflow(await loadExported(job.program))) {
    const cleared = await clearStaged(job.program, { name, state, spool });
    const what = "The spools are deleted. What was committed stays, and the next run goes on from there.";
    print([cleared ? what : "There is no staged run to clear."]);
    return EXIT.done;
  }
  const status = yes ? undefined : await workflowStatus(job.program, { name, state });
  if (status && !status.ended) {
    const what = `${status.workflow} has not ended, and a new run would repeat the actions that this one has completed.`;
    print([what, ...job.suggest("To clear it all the same", "clear", "--yes")]);
    return EXIT.fault;
  }
  await clearWorkflow(job.program, { name, state });
  print(["The journal is deleted, and the next run does every action."]);
  return EXIT.done;
}
