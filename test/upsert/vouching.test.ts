import { expect, onTestFinished, test, vi } from "vitest";
import type { RunEvent } from "../../src/runtime/events.ts";
import { Transaction } from "../../src/sinks/postgres/transaction.ts";
import { databaseWith, ids, texts } from "../postgres/loader.ts";
import type { Database } from "../support/database.ts";
import { feedFor, put, refused, remove } from "./feed.ts";

const COLUMNS = "id int PRIMARY KEY, n int NOT NULL, pad text";
const PAD = "x".repeat(1000);
const hot = (from: number, to: number) => ids(from, to).map(({ id: n }) => put({ id: n % 3, n, pad: PAD }));

/** Loads in checkpoints of about 2,000 records, unless those are vouched for. */
async function load(db: Database, changes: readonly object[], options = {}) {
  const kinds: RunEvent["kind"][] = [];
  const onEvent = ({ kind }: RunEvent) => kinds.push(kind);
  await (await feedFor(db, { t: options })).load({ t: changes }, { checkpointBytes: 2 ** 21, onEvent });
  const [{ epoch }] = await db.query("SELECT epoch::int FROM onceflow.ledger");
  return { checkpoints: epoch as number, recoveries: kinds.filter((kind) => kind === "recovering").length };
}

test("hot keys that the table cannot refuse bring no checkpoint forward", async () => {
  const db = await databaseWith(`CREATE TABLE t (${COLUMNS}, note text DEFAULT 'none')`);
  const early = [put({ id: 7, n: 1, note: "kept" }), put({ id: 7, n: 2 }), put({ id: 8, n: 1 }), remove({ id: 8 })];
  const { checkpoints, recoveries } = await load(db, [
    ...hot(0, 9000),
    ...early,
    ...hot(9000, 30_000),
    remove({ id: 0 }),
  ]);
  expect(await texts(db, "id, n, note")).toEqual([
    ["1", "29998", "none"],
    ["2", "29999", "none"],
    ["7", "2", "kept"],
  ]);
  expect(checkpoints).toBeLessThan(6);
  expect(recoveries).toBe(0);
});

const long = Array.from({ length: 400 }, () => crypto.randomUUID()).join();

test.for<[string, string, object]>([
  ["a null", "", put({ id: 1, n: null })],
  ["an absent value", "", put({ id: 9 })],
  ["a CHECK", "ALTER TABLE t ADD CHECK (id < 9)", put({ id: 9, n: 1 })],
  ["the size of an index entry", "CREATE INDEX ON t (pad)", put({ id: 1, n: 1, pad: long })],
  [
    "a row that refers to it",
    "INSERT INTO t VALUES (9, 0); CREATE TABLE c (id int REFERENCES t); INSERT INTO c VALUES (9)",
    remove({ id: 9 }),
  ],
])("among hot keys, a change that is refused for %s is a dead letter with no recovery", async ([, sql, bad]) => {
  const db = await databaseWith(`CREATE TABLE t (${COLUMNS}); ${sql}`);
  const { recoveries } = await load(db, [...hot(0, 8000), bad, ...hot(8000, 9000)]);
  const rows = await db.query("SELECT n FROM t WHERE id < 3 ORDER BY id");
  expect([rows.map(({ n }) => n), await refused(db), recoveries]).toEqual([[8997, 8998, 8999], ["t@8000"], 0]);
});

test("if the table becomes stricter under changes that were dropped, they are read again", async () => {
  const db = await databaseWith(`CREATE TABLE t (${COLUMNS})`);
  const vouch = vi.spyOn(Transaction.prototype, "vouch");
  const { prepare } = Transaction.prototype;
  let altered = false;
  vi.spyOn(Transaction.prototype, "prepare").mockImplementation(async function (this: Transaction, closing) {
    if (!altered && vouch.mock.results.some(({ value }, i) => value && vouch.mock.contexts[i] === this)) {
      altered = true;
      await db.query("ALTER TABLE t ADD CHECK (n <> 9000)");
    }
    return prepare.call(this, closing);
  });
  onTestFinished(() => void vi.restoreAllMocks());
  const { recoveries } = await load(db, hot(0, 18_000));
  expect([await texts(db, "n"), await refused(db), recoveries]).toEqual([
    [["17997"], ["17998"], ["17999"]],
    ["t@9000"],
    1,
  ]);
});
