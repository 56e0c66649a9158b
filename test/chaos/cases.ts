import { randomInt } from "node:crypto";
import { fileURLToPath } from "node:url";
import type { PipelineOptions, RecordMaker } from "onceflow/testing";
import { PRICES } from "./pipelines/reloads.ts";
import { TABLES } from "./pipelines/small-sink.ts";
import { ACCOUNTS } from "./pipelines/upserts.ts";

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

/** Half of the changes go to 200 hot keys. Some lack a field, some are refused, and one in ten is a delete. */
const accountChanges: RecordMaker = (index, random) => {
  const below = (bound: number) => Math.floor(random() * bound);
  const id = below(below(2) === 0 ? 200 : 200 + index);
  return { id, n: index - below(50), cents: below(5) === 0 ? undefined : below(100), closed: below(10) === 0 };
};

/** Most of its changes go one by one, into three tables, so it flows slowly. */
export const UPSERTS = {
  pipeline: pipelineFile("upserts"),
  input: accountChanges,
  setup: ACCOUNTS,
  rate: 500,
  invariants: {
    "bulk and single changes agree": `SELECT (SELECT array_agg((id, n, cents) ORDER BY id) FROM accounts)
      IS NOT DISTINCT FROM (SELECT array_agg((id, n, cents) ORDER BY id) FROM counted)`,
  },
} satisfies PipelineOptions;

/** Each reload reads all the input so far, so it flows slowly. */
export const RELOADS = {
  pipeline: pipelineFile("reloads"),
  setup: PRICES,
  rate: 200,
  invariants: {
    "each reload holds each offset once, or has refused it": `SELECT bool_and(rows = places AND rows + refused = top + 1)
      FROM (SELECT part, count(*) AS rows, count(DISTINCT place) AS places, max(place) AS top FROM prices GROUP BY part) held,
        LATERAL (SELECT count(DISTINCT origin) AS refused FROM onceflow.dead_letters
          WHERE origin LIKE '%[' || part || ']@%' AND split_part(origin, '@', 2)::bigint <= top) letters`,
  },
} satisfies PipelineOptions;
