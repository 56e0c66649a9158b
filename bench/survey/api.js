import { run } from "onceflow";

const { settings } = JSON.parse(process.env.SURVEY);
const outcome = await run(new URL("pipeline.js", import.meta.url), { ...settings, until: "end" });
if (outcome.kind === "failed") throw outcome.error;
if (outcome.kind !== "done") throw new Error(`The run ended with ${JSON.stringify(outcome)}.`);
