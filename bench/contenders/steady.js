// Runs pipelines/sales.js, and writes down its records a second from record FROM until the input is nearly read.
import { writeFileSync } from "node:fs";
import { run } from "onceflow";

const [state, checkpointEvery, from, to, result] = process.argv.slice(2);
const seen = [];
const outcome = await run(new URL("../pipelines/sales.js", import.meta.url), {
  name: process.env.TABLE,
  state,
  checkpointEvery: Number(checkpointEvery),
  onEvent({ kind, records }) {
    if (kind === "progress" && records >= from && records < to) seen.push({ records, at: performance.now() });
  },
});
if (outcome.kind !== "done") throw new Error(`The run ended as ${outcome.kind}.`);
const [first, last] = [seen[0], seen.at(-1)];
writeFileSync(result, `${((last.records - first.records) / (last.at - first.at)) * 1000}`);
