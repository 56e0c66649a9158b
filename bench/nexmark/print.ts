// Prints as many Nexmark events as its argument says, one a line.
import { pipeline } from "node:stream/promises";
import { textBlocks } from "../lines.ts";
import { eventJson } from "./events.ts";

await pipeline(textBlocks(Number(process.argv[2] ?? 1_000_000), eventJson), process.stdout);
