import { explain } from "../plan/explain.ts";
import { loadPipeline, planOf } from "../runtime/program.ts";
import { settle } from "../runtime/settings.ts";
import { EXIT } from "./exit.ts";
import type { Job } from "./job.ts";
import { print } from "./text.ts";

/** `onceflow explain`. */
export async function explainJob(job: Job, mermaid = false): Promise<number> {
  const { workers } = settle(job.options);
  const pipeline = await loadPipeline(job.program);
  // So that a mistake in the file is reported as `run` reports it.
  planOf(pipeline, undefined, { workers, optimize: true });
  print([explain(pipeline, undefined, { workers, format: mermaid ? "mermaid" : "text" }).trimEnd()]);
  return EXIT.done;
}
