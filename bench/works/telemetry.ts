import { underEyes } from "../onlooker.ts";
import { sideBySide } from "../side-by-side.ts";
import { type Contender, onceflowRun } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** What exporting, being scraped and an open dashboard cost together. */
export default async function telemetry(bench: Bench): Promise<Result[]> {
  let seen = 0;
  const watched: Contender = async (env, state) => {
    const looked = await underEyes((flags, more) => onceflowRun("observed", ...flags)({ ...env, ...more }, state));
    seen += Number(looked.seen);
    return looked.result;
  };
  const found = await sideBySide(bench, [watched, onceflowRun("observed")]);
  if (seen < found.pairs.length)
    throw new Error("A run ended before the dashboard had shown its rows. Use more records.");
  return [{ work: "telemetry with the dashboard open", against: "no telemetry", ...found }];
}
