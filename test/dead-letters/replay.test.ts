import { expect, test } from "vitest";
import { count, json, pipeline, type Stream, sliding, t, tumbling, valueState } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { db, Item, ids, item, items, relax, table } from "./items.ts";
import { lettersOf, replay, rows, runToEnd } from "./running.ts";

test("a letter goes in at the step that refused it, and stays under its id until that step takes it", async () => {
  const program = items([item(1, 1), item(2, 20), item(3, "x"), item(2, 5)], (stream) => {
    stream.to(table("raw"));
    stream.eventTime("at").keyBy("id").dedupe("once").to(table("strict"));
  });
  await runToEnd(program);
  const [refused, broken] = await lettersOf(program);
  expect([refused.step, broken.step]).toEqual(["postgres:strict", "memory:input"]);

  const corrections = [{ id: broken.id, payload: Buffer.from(item(3, 30)) }, { id: refused.id }];
  expect(await replay(program, { corrections })).toMatchObject({ replayed: 0, refused: 2, held: 0 });
  expect((await lettersOf(program))[1]).toMatchObject({
    id: broken.id,
    step: "postgres:strict",
    reason: expect.stringContaining("small"),
    payload: Buffer.from(item(3, 30)),
    original: broken.payload,
  });

  await relax();
  expect(await replay(program)).toMatchObject({ replayed: 2, refused: 0 });
  expect(await replay(program, { corrections })).toMatchObject({ replayed: 0, missing: 2 });
  await runToEnd(program);
  expect(await rows(db, "SELECT id, qty FROM raw")).toEqual(["1 1", "2 20", "2 5", "3 30"]);
  expect(await rows(db, "SELECT id, qty FROM strict")).toEqual(["1 1", "2 20", "3 30"]);
  expect(await lettersOf(program)).toEqual([]);
});

test("a letter that is refused on the way to its step still goes only there", async () => {
  const program = items([item(1, 20, 1)], (stream) => {
    stream.to(table("raw"));
    const timed = stream.eventTime("at");
    timed.to(table("timed"));
    timed.to(table("strict"));
  });
  await runToEnd(program);
  const [{ id }] = await lettersOf(program);
  for (const [payload, replayed] of [
    ["{", 0],
    [item(1, 2, 9e9), 0],
    [item(1, 2, 1), 1],
  ] as const)
    expect(await replay(program, { corrections: [{ id, payload: Buffer.from(payload) }] })).toMatchObject({ replayed });
  for (const name of ["raw", "timed", "strict"]) expect(await ids(name)).toEqual(["1"]);
});

test.each<[string, string[], (stream: Stream<Item>) => Stream<{ id: number; qty: number }>]>([
  [
    "flatMap",
    ["1 0", "1 1", "2 0", "2 20"],
    (s) => s.flatMap(["qty"], { qty: t.int32() }, ({ qty }) => [{ qty }, { qty: 0 }]),
  ],
  [
    "explode",
    ["1 1", "1 1", "2 20", "2 20"],
    (s) =>
      s
        .derive(["qty"], { all: t.list(t.int32()) }, ({ qty }) => ({ all: [qty, qty] }))
        .explode("all", { keep: ["id"], as: "qty" }),
  ],
  [
    "process",
    ["1 0", "1 1", "2 0", "2 20"],
    (s) =>
      s.keyBy("id").process("both", {
        reads: ["qty"],
        writes: { qty: t.int32() },
        onRow({ qty }, { emit }) {
          emit({ qty });
          emit({ qty: 0 });
        },
      }),
  ],
  [
    "a join",
    ["1 1", "2 20"],
    (s) => {
      const timed = s.eventTime("at");
      const other = timed.select("id", "at").rename({ at: "then" }).keyBy("id");
      return timed.keyBy("id").join("pairs", other, { after: "1s" }).select("id", "qty");
    },
  ],
  ["two ways", ["1 1", "1 1", "2 20", "2 20"], (s) => s.union(s.filter(["id"], () => true))],
])("a row that a table refuses after %s goes in again by itself", async (_, expected, declare) => {
  const program = items([item(1, 1), item(2, 20)], (stream) => declare(stream).to(table("strict")));
  await runToEnd(program);
  const [{ payload, original, origin }] = await lettersOf(program);
  expect([JSON.parse(String(payload)).qty, String(original), origin]).toEqual([20, item(2, 20), "memory:input[0]@1"]);
  await relax();
  expect(await replay(program)).toMatchObject({ refused: 0, held: 0 });
  expect(await rows(db, "SELECT id, qty FROM strict")).toEqual(expected);
});

test("a letter follows its rows from step to step, and a step takes only a row that was meant for it", async () => {
  const source = new MemorySource({ format: json(Item), records: [item(1, 3)] });
  const failing = new Set(["split", "double"]);
  const unless = <T>(step: string, value: T) => {
    if (failing.has(step)) throw new Error(step);
    return value;
  };
  const version = (...also: "at"[]) =>
    pipeline("items", (p) => {
      const doubled = p
        .from(source)
        .flatMap(["qty"], { qty: t.int32() }, ({ qty }) => unless("split", [{ qty: 1 }, { qty }]), { name: "split" })
        .derive(["qty"], { qty: t.int32() }, ({ qty }) => ({ qty: qty * 2 }))
        .derive(["qty"], { qty: t.int32() }, ({ qty }) => ({ qty: (qty > 2 ? unless("double", qty) : qty) * 2 }), {
          name: "double",
        })
        .select("id", "qty", ...also);
      doubled.to(table("strict"));
    });
  const program = version();
  await runToEnd(program);
  const [{ id }] = await lettersOf(program);
  failing.delete("split");
  const corrections = [{ id, payload: Buffer.from(item(1, 3)) }];
  expect(await replay(program, { corrections })).toMatchObject({ replayed: 0, refused: 1 });
  expect(await replay(program, { corrections })).toMatchObject({ missing: 1 });
  expect(await lettersOf(program)).toMatchObject([{ step: "double", original: Buffer.from(item(1, 3)) }]);
  failing.clear();
  expect((await replay(version("at"))).reasons[0].reason).toMatch(/not those of the row/);
  await replay(program);
  const [row] = await lettersOf(program);
  expect([row.step, String(row.payload)]).toEqual(["postgres:strict", '{"id":1,"qty":12}']);
  await replay(program, { corrections: [{ id: row.id, payload: Buffer.from('{"id":1,"qty":9}') }] });
  expect([await rows(db, "SELECT qty FROM strict"), await lettersOf(program)]).toEqual([["4", "9"], []]);
});

test("a row that must meet its key's state is replayed only where that is", async () => {
  let fixed = false;
  const program = items([item(1, 1), item(2, 1), item(3, 1), item(4, 1)], (stream) =>
    stream
      .flatMap([], { copy: t.int32() }, () => [{ copy: 0 }, { copy: 1 }])
      .keyBy("id")
      .process("sum", {
        reads: ["copy"],
        writes: { qty: t.int32() },
        state: { seen: valueState(t.int32()) },
        onRow({ copy }, { state, emit }) {
          if (copy === 1 && !fixed) throw new Error("Not yet.");
          state.seen.set((state.seen.get() ?? 0) + 1);
          emit({ qty: state.seen.get() as number });
        },
      })
      .to(table("strict")),
  );
  await runToEnd(program);
  fixed = true;
  expect((await replay(program)).reasons).toEqual([{ count: 4, reason: expect.stringContaining("--workers 1") }]);
  expect(await replay(program, { workers: 1 })).toMatchObject({ replayed: 4 });
  expect(await rows(db, "SELECT qty, count(*) FROM strict GROUP BY 1")).toEqual(["1 4", "2 4"]);
});

test("a step whose function was fixed has another id, and gets the letters only when it is named", async () => {
  const source = new MemorySource({ format: json(Item), records: [item(1, 1), item(2, 0)] });
  const version = (share: (row: { qty: number }) => { share: bigint }) =>
    pipeline("items", (p) => {
      const positive = p.from(source).filter(["id"], ({ id }) => id > 0);
      positive.derive(["qty"], { share: t.int64() }, share).drop("at").to(table("shares"));
    });
  await runToEnd(version(({ qty }) => ({ share: 10n / BigInt(qty) })));
  const fixed = version(({ qty }) => ({ share: 10n / BigInt(qty || 10) }));
  const { held, reasons } = await replay(fixed);
  const at = /--at "(.*)"/.exec(reasons[0].reason)?.[1];
  const [{ step, reason }] = await lettersOf(fixed);
  expect([held, reason]).toEqual([1, expect.stringContaining("zero")]);
  expect(await replay(fixed, { step, at })).toMatchObject({ replayed: 1 });
  expect(await rows(db, "SELECT id, share FROM shares")).toEqual(["1 10", "2 1"]);
});

test("a window's result is replayed as a row, and a follower gets its replayed rows through the outbox", async () => {
  await db.query(
    "CREATE TABLE counts (id int, window_start timestamptz, window_end timestamptz, n bigint CONSTRAINT one CHECK (n = 1))",
  );
  let picky = true;
  const follower = new MemorySink({ role: "follower", refuse: ({ qty }) => (picky && qty === 2 ? "No." : undefined) });
  const program = items([item(1, 1), item(1, 2), item(2, 1)], (stream) => {
    stream.to(follower.table("copy"));
    stream.eventTime("at").keyBy("id").window(tumbling("1m")).aggregate("n", { n: count() }).to(table("counts"));
  });
  await runToEnd(program);
  await db.query("ALTER TABLE counts DROP CONSTRAINT one");
  picky = false;
  expect(await replay(program)).toMatchObject({ replayed: 2, refused: 0, held: 0 });
  expect(await rows(db, "SELECT id, n FROM counts")).toEqual(["1 2", "2 1"]);
  expect(follower.rows("copy").map(({ qty }) => qty)).toEqual([1, 1, 2]);
});

test.each<[string, RegExp, (stream: Stream<Item>) => void]>([
  [
    "a child that must go back to its parent",
    /would take effect there twice/,
    (s) => {
      const parents = s.derive(["qty"], { all: t.list(t.int32()) }, ({ qty }) => ({ all: [qty] }));
      const children = parents.explode("all").filter(["all"], ({ all }) => 10n / BigInt(all - 20) < 99n);
      parents.regroup("all", children).drop("all").to(table("parents"));
    },
  ],
  [
    "a sliding window",
    /some of its sliding windows/,
    (s) =>
      s.eventTime("at").keyBy("id").window(sliding("1m", "30s")).aggregate("n", { n: count() }).to(table("counts")),
  ],
  [
    "an upsert from a source that is no log",
    /could overwrite a newer change/,
    (s) => s.to(table("strict", { mode: "upsert", key: ["id"] })),
  ],
])("a letter is not sent through %s", async (name, why, declare) => {
  if (name.includes("upsert")) await db.query("CREATE UNIQUE INDEX ON strict (id)");
  const program = items([item(1, 1, 70), item(2, 20, 40)], declare);
  await runToEnd(program);
  await relax();
  const before = [await ids("strict"), (await lettersOf(program)).map(({ reason }) => reason)];
  expect(await replay(program)).toMatchObject({ replayed: 0, refused: 0 });
  const letters = await lettersOf(program);
  expect([await ids("strict"), letters.map(({ reason }) => reason)]).toEqual(before);
  expect(letters[0].held).toMatch(why);
});
