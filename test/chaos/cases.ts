import { randomInt } from "node:crypto";
import { fileURLToPath } from "node:url";
import type { PipelineOptions, RecordMaker } from "onceflow/testing";
import { TABLES } from "./pipelines/small-sink.ts";

/** Set SEED to repeat a run. */
export const SEED = Number(process.env.SEED ?? randomInt(2 ** 31));

export function pipelineFile(name: string): string {
  return fileURLToPath(new URL(`pipelines/${name}.ts`, import.meta.url));
}

/** The malformed records, every 500th, take the places of repeats, so the ids have no gaps. */
const repeats = (index: number) => index % 5 === 4;

/** Every fifth record is a copy of any earlier order, in any partition, so only state that survived can know it. */
export const ordersWithRepeats: RecordMaker = (index, random) => {
  const fresh = index - Math.floor((index + 1) / 5) + 1;
  const id = repeats(index) ? 1 + Math.floor(random() * fresh) : fresh;
  return { id, sku: `sku ${id % 7}`, cents: (id * 37) % 100 };
};

export const TWO_TABLES = {
  pipeline: pipelineFile("two-tables"),
  input: ordersWithRepeats,
  partitions: 4,
  invariants: {
    "the tables agree": "SELECT (SELECT count(*) FROM orders WHERE cents >= 50) = (SELECT count(*) FROM large_orders)",
  },
  atEnd: { "each order is there once": "SELECT count(*) = max(id) AND count(DISTINCT id) = max(id) FROM orders" },
} satisfies PipelineOptions;

export const LOTTERY = {
  pipeline: pipelineFile("lottery"),
  input: ordersWithRepeats,
  partitions: 4,
  workers: 2,
  deterministic: false,
  invariants: {
    "the winners are the even tickets": `SELECT
      (SELECT (count(*), sum(ticket), sum(id * ticket)) FROM tickets WHERE ticket % 2 = 0) IS NOT DISTINCT FROM
      (SELECT (count(*), sum(ticket), sum(id * ticket)) FROM winners)`,
  },
  atEnd: { "each entry has one ticket": "SELECT count(*) = max(id) AND count(DISTINCT id) = max(id) FROM tickets" },
} satisfies PipelineOptions;

export const FOLLOWED = { pipeline: pipelineFile("followed"), setup: TABLES } satisfies PipelineOptions;
