import { expect, onTestFinished, test, vi } from "vitest";
import { until } from "../support/poll.ts";
import { databaseWith, done, Loader, like, reasons, start, texts } from "./loader.ts";

const dayOf = (days: number) => new Date(Date.now() + days * 86_400_000).toISOString().slice(0, 10);
const TODAY = `FROM ('${dayOf(-1)}') TO ('${dayOf(1)}')`;

/** Loads a row that has a partition and one that has none, until the run says that it waits. Then two minutes pass. */
async function waiting(type: string, method: string, bounds: string, keys: readonly unknown[]) {
  const db = await databaseWith(`CREATE TABLE t (id int, k ${type}) PARTITION BY ${method} (k);
    CREATE TABLE t0 PARTITION OF t FOR VALUES ${bounds}`);
  const running = start(new Loader(db.url).append(keys.map((k, id) => ({ id, k }))).program);
  const message = await running.reported("POSTGRES_NO_PARTITION");
  const { now } = Date;
  const clock = vi.spyOn(Date, "now").mockImplementation(() => now() + 120_000);
  onTestFinished(() => clock.mockRestore());
  return { db, running, message };
}

test.for([
  ["text", "LIST", "IN ('eu')", ["eu", "mars"]],
  ["text", "LIST", "IN ('eu')", ["eu", null]],
  ["int", "RANGE", "FROM (0) TO (100)", [1, 150]],
  ["text", "RANGE", "FROM ('a') TO ('m')", ["b", "x"]],
  ["int", "HASH", "WITH (MODULUS 2, REMAINDER 0)", [1, 3]],
  ["date", "RANGE", TODAY, [dayOf(0), dayOf(-10)]],
] as const)(
  "a row with no partition waits a minute, and is then a dead letter: %j",
  async ([type, by, bounds, keys]) => {
    const { db, running, message } = await waiting(type, by, bounds, keys);
    expect(message).toMatch(/or after a minute/);
    done(await running.outcome);
    expect(await texts(db, "id")).toEqual([["0"]]);
    expect(await reasons(db)).toEqual({ 1: like(/no partition/) });
  },
);

test("a day that is yet to get its partition waits for as long as it takes", async () => {
  const { db, running } = await waiting("date", "RANGE", TODAY, [dayOf(0), dayOf(2)]);
  const tries = () => running.events.filter(({ kind }) => kind === "recovering").length;
  const before = tries();
  await until("two more tries", () => tries() > before + 1);
  await db.query(`CREATE TABLE t1 PARTITION OF t FOR VALUES FROM ('${dayOf(1)}') TO (MAXVALUE)`);
  done(await running.outcome);
  expect(await texts(db, "id")).toEqual([["0"], ["1"]]);
});
