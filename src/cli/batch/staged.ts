import type { run } from "../../runtime/run.ts";
import { runStaged } from "../../staged/run.ts";
import type { BatchFlags } from "./flags.ts";
import { changeText } from "./lines.ts";

/** `run --staged`. Stages are told of as notices. */
export function stagedRunner({ spool }: BatchFlags): typeof run {
  return (program, options = {}) =>
    runStaged(program, {
      ...options,
      spool,
      onStage(stage, earlier) {
        const code = earlier ? "STAGE_SKIPPED" : `STAGE_${stage.state.toUpperCase()}`;
        // The summary says why a stage has failed.
        const message = changeText(stage.step, { ...stage, error: undefined }, earlier);
        const hint = stage.state === "failed" ? ". The next run goes on from here." : "";
        options.onEvent?.({ kind: "notice", code, message: message + hint });
      },
    });
}
