import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { blankEntry } from "../../src/recovery/claim.ts";
import type { Segment } from "../../src/sinks/ledger.ts";
import { until } from "../support/poll.ts";
import { audit, databaseWith, exactly, ids, Loader, like, texts } from "./loader.ts";
import { all, connect } from "./sink.ts";

const segment = (step: string, group: number, epoch: number, full = false, size = 3): Segment => ({
  step,
  group,
  epoch,
  full,
  bytes: new Uint8Array(size).fill(200 + epoch),
});

const MOVED = { kind: "passing", code: "LEDGER_MOVED" };
const named = async (ledger) => (await ledger.read()).snapshot;

test("reading creates nothing", async () => {
  const db = await databaseWith();
  const { session, ledger } = await connect(db.url);
  expect([await ledger.read(), await ledger.amend(() => undefined)]).toEqual([undefined, undefined]);
  expect([await session.inspect(), await session.occupied()]).toEqual([[], []]);
  for (const read of [ledger.segments("s"), ledger.outbox("s")]) await expect(all(read)).rejects.toMatchObject(MOVED);
  expect(await ledger.deadLetters()).toEqual({ count: 0, reasons: [] });
  expect(await db.query("SELECT FROM pg_namespace WHERE nspname = 'onceflow'")).toEqual([]);
});

test("a decision reads back as it was, for its pipeline and shard alone", async () => {
  const db = await databaseWith();
  const copy = await connect(db.url);
  await copy.claim();
  const { entry: begun, commit } = copy.begin();
  const positions = { "file:x": { "ä\0\ud800": { at: 2 ** 53 - 1 } } };
  const entry = {
    ...begun,
    positions,
    fingerprint: { a: "b" },
    totals: { records: 2 ** 40, rows: 1, deadLetters: 3 },
    decidedAt: 1_700_000_000_123,
  };
  const letter = (reason: string) => ({ step: "s", origin: "a\0b", reason, payload: Uint8Array.of() });
  await commit({
    entry,
    outbox: [Uint8Array.of(0, 255), Uint8Array.of()],
    deadLetters: [letter("x"), letter("y".repeat(9999)), letter("x")],
  });
  expect(await copy.ledger.read()).toEqual(entry);
  expect(await all(copy.ledger.outbox(await named(copy.ledger)))).toEqual([Uint8Array.of(0, 255), Uint8Array.of()]);
  expect(await copy.ledger.deadLetters()).toEqual({
    count: 3,
    reasons: [
      { reason: "x", count: 2 },
      { reason: like(/^y{2000}\.\.\.$/), count: 1 },
    ],
  });
  for (const other of [{ pipeline: "q" }, { shard: 1 }]) {
    const { ledger } = await connect(db.url, other);
    expect(await ledger.read()).toBeUndefined();
    await expect(all(ledger.outbox(entry.snapshot))).rejects.toMatchObject(MOVED);
  }
  await copy.begin().commit({ outbox: [Uint8Array.of(7)] });
  expect(await all(copy.ledger.outbox(await named(copy.ledger)))).toEqual([Uint8Array.of(7)]);
});

test("segments come back by epoch, and a full one replaces its group's", async () => {
  const db = await databaseWith();
  const copy = await connect(db.url);
  await copy.claim();
  const big = 5 * 1024 * 1024;
  await copy.begin().commit({ segments: [segment("a", 0, 1), segment("a", 1, 1, true, big), segment("b", 0, 1)] });
  await copy.begin().commit({ segments: [segment("a", 0, 2, true), segment("a", 1, 2, false, big)] });
  const digests = (list: Segment[]) =>
    list.map((s) => ({ ...s, bytes: createHash("sha256").update(s.bytes).digest("hex") }));
  const stored = async () => digests(await all(copy.ledger.segments(await named(copy.ledger))));
  expect(await stored()).toEqual(
    digests([
      segment("a", 1, 1, true, big),
      segment("b", 0, 1),
      segment("a", 0, 2, true),
      segment("a", 1, 2, false, big),
    ]),
  );
  await expect(all(copy.ledger.segments("an earlier snapshot"))).rejects.toMatchObject(MOVED);
  await copy.ledger.amend((entry) => ({ entry, drop: ["a"] }));
  expect(await stored()).toEqual(digests([segment("b", 0, 1)]));
  await copy.ledger.amend((entry) => ({ entry, drop: "everything" }));
  expect(await stored()).toEqual([]);
});

test("a ledger of a newer format is refused by name", async () => {
  const db = await databaseWith();
  const copy = await connect(db.url);
  await copy.claim();
  await db.query("UPDATE onceflow.ledger SET format = 2; ALTER TABLE onceflow.ledger DROP totals");
  await expect(copy.ledger.read()).rejects.toMatchObject({
    kind: "fatal",
    message: like(/ledger of p .* has format 2/),
  });
});

test("claimants that race in a new database get one generation each", async () => {
  const db = await databaseWith();
  const copies = await Promise.all(ids(0, 6).map(() => connect(db.url)));
  const claim = ({ ledger }) =>
    ledger
      .amend((entry) => ({ entry: blankEntry({ run: "r", generation: (entry?.claim.generation ?? 0) + 1 }) }))
      .catch((error) => {
        if (error.kind !== "passing") throw error;
      });
  const won = await Promise.all(copies.map((copy) => until("a claim", () => claim(copy))));
  expect(new Set(won.map((entry) => entry.claim.generation)).size).toBe(6);
});

test("a claim ends a frozen copy's transactions, and a look does not", async () => {
  // With no single key to sort by, the child's rows go out at once.
  const db = await databaseWith("CREATE TABLE t (id int UNIQUE, other int UNIQUE)");
  const [frozen, successor, bystander] = [
    await connect(db.url),
    await connect(db.url),
    await connect(db.url, { shard: 1 }),
  ];
  const encode = await frozen.claim();
  await bystander.claim();
  const [parent, child, aside] = [frozen.begin(), frozen.begin(), bystander.begin()];
  await aside.transaction.write(0, encode([{ id: -1 }]).chunk);
  await aside.transaction.prepare();
  await parent.transaction.write(0, encode(ids(0, 5)).chunk);
  await parent.transaction.prepare();
  await child.transaction.write(0, encode(ids(5, 150_000)).chunk);
  const enlisted = async () =>
    (
      await db.query(
        "SELECT FROM pg_locks l JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory' AND datname = current_database()",
      )
    ).length;
  await successor.ledger.amend(() => undefined);
  expect(await enlisted()).toBe(3);

  await successor.claim();
  await until("the eviction", async () => (await enlisted()) === 1);
  const again = successor.begin();
  await again.transaction.write(0, encode(ids(0, 5)).chunk);
  await again.finish();
  await aside.commit();
  await expect(parent.commit()).rejects.toMatchObject({ kind: "passing" });
  await expect(child.finish()).rejects.toMatchObject({ kind: "passing" });
  expect(await audit(db)).toEqual(exactly(6));
});

test.each([
  ["claim", "generation = generation + 1"],
  ["run", "run = 'other'"],
  ["parent", "checkpoint = 'other'"],
])("a decision needs its %s", async (_, change) => {
  const db = await databaseWith();
  const copy = await connect(db.url);
  const encode = await copy.claim();
  await db.query(`UPDATE onceflow.ledger SET ${change}`);
  const { transaction, finish } = copy.begin();
  await transaction.write(0, encode(ids(0, 5)).chunk);
  await expect(finish()).rejects.toMatchObject({ kind: "passing", code: "LEDGER_MOVED" });
  expect(await db.count("t")).toBe(0);
});

test("2,000 checkpoints, some cut short, hold two connections and leave the catalog as it was", async () => {
  const db = await databaseWith("CREATE TABLE t (id int CHECK (id >= 0))");
  const connections =
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'onceflow'";
  // A transaction id shows whether a row was written again, which a count would miss.
  const catalog = () =>
    texts(db, "count(*), sum(xmin::text::int8)", "FROM pg_class WHERE relpersistence = 't' OR relname ~ '^onceflow'");
  const big = ids(0, 120_000);
  for (let life = 0; life < 4; life++) {
    const copy = await connect(db.url);
    const encode = await copy.claim();
    let settled: unknown;
    for (let i = 0; i < 500; i++) {
      const { transaction, finish } = copy.begin();
      await transaction.write(0, encode([{ id: life * 500 + i }, ...(i % 50 === 0 ? [{ id: -1 }] : [])]).chunk);
      await finish();
      settled ??= await catalog();
    }
    expect(await catalog()).toEqual(settled);
    for (const { transaction } of [copy.begin(), copy.begin()]) await transaction.write(0, encode(big).chunk);
    expect(await db.query(`SELECT pg_terminate_backend(pid, 10000) FROM (${connections}) c`)).toHaveLength(2);
  }
  expect(await catalog()).toEqual([["0", null]]);
  expect(await audit(db)).toEqual(exactly(2000));
}, 120_000);

test("a frozen copy is evicted though an ALTER TABLE is queued behind it", async () => {
  const db = await databaseWith("CREATE TABLE t (id int DEFAULT 0)");
  const frozen = await connect(db.url);
  const encode = await frozen.claim();
  const { transaction } = frozen.begin();
  await transaction.write(0, encode(ids(0, 5)).chunk);
  await transaction.prepare();
  const altering = db.query("ALTER TABLE t ADD more int");
  await until(
    "the queue",
    async () => (await db.query("SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")).length,
  );
  await Promise.all([new Loader(db.url).load(ids(0, 5), { name: "p" }), altering]);
  expect(await audit(db)).toEqual(exactly(5));
});
