import { hash } from "node:crypto";
import { join } from "node:path";

/** The hash keeps apart names that differ only in what a path cannot hold. */
export function pipelineFolder(state: string, pipeline: string): string {
  const digest = hash("sha256", pipeline).slice(0, 8);
  return join(state, `${pipeline.replace(/[^\w-]+/g, "_").slice(0, 64)}-${digest}`);
}

/** Where the pipeline's sources keep what should outlive a kill. */
export function inputFolder(state: string, pipeline: string): string {
  return `${pipelineFolder(state, pipeline)}.input`;
}
