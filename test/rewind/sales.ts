import { afterAll, beforeAll, beforeEach } from "vitest";
import {
  json,
  kafka,
  type Program,
  pipeline,
  postgres,
  type RewindOptions,
  rewind,
  type Stream,
  sum,
  t,
  tumbling,
} from "../../src/index.ts";
import { rows } from "../dead-letters/running.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import type { Topic } from "../support/kafka.ts";

export const Order = t.record({ id: t.int32(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
export type Orders = Stream<{ id: number; sku: string; qty: number; at: bigint }>;

export const time = (minute: number) => new Date(Date.UTC(2024, 4, 1, 0, minute)).toISOString();
export const order = (id: number, minute = id) =>
  JSON.stringify({ id, sku: "ab"[id % 2], qty: (id % 7) - 2, at: time(minute) });
/** One for each minute. */
export const orders = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => order(from + i));

/** Importing this module gives a test file a database, emptied before each test. */
export let db: Database;
beforeAll(async () => {
  db = await scratchDatabase();
});
afterAll(() => db.drop());
beforeEach(async () => {
  await db.query("DROP SCHEMA IF EXISTS onceflow, public CASCADE; CREATE SCHEMA public");
});

export const table = (name: string, options = {}) => postgres(db.url).table(name, options);
export const over = ({ brokers, name }: Topic, declare: (orders: Orders) => void) =>
  pipeline("sales", (p) => declare(p.from(kafka({ brokers, topic: name, format: json(Order) }))));
/** The faulty version leaves returns out of its sums. */
export const sales = (topic: Topic, version: "faulty" | "corrected", size = "1h") =>
  over(topic, (all) => {
    const timed = all.eventTime("at", { lateness: "5m" });
    timed.to(table("orders"));
    (version === "faulty" ? timed.filter(["qty"], ({ qty }) => qty > 0) : timed)
      .keyBy("sku")
      .window(tumbling(size))
      .aggregate("hourly", { units: sum("qty") })
      .to(table("hourly"));
  });
export const rollup = () => rows(db, "SELECT sku, window_start::text, units FROM hourly");
/** The rollup of the raw table, with returns from one minute on, and the windows that end by another. */
export const expected = (corrected: number, closed: number, more = "true") =>
  rows(
    db,
    `SELECT sku, date_trunc('hour', at, 'UTC')::text, sum(qty) FROM orders
    WHERE (qty > 0 OR at >= '${time(corrected)}') AND at < '${time(closed)}' AND ${more} GROUP BY 1, 2`,
  );
export const versions = (from: string) => rows(db, `SELECT xmin::text, ctid::text FROM ${from}`);
export const back = (program: Program, minute: number, options: Partial<RewindOptions> = {}) =>
  rewind(program, { to: time(minute), keep: ["orders"], confirm: true, ...options });
