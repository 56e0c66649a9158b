import { expect, onTestFinished, test, vi } from "vitest";
import { postgresSource, t } from "../../src/index.ts";
import { LONGEST_HOLD } from "../../src/sources/postgres/keyed.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";

test("a keyed reading that is held up lets go of its table, and then goes on after its last row", async () => {
  const db = await scratchDatabase();
  await db.query(`CREATE TABLE a (id int PRIMARY KEY, note text);
    INSERT INTO a SELECT n, repeat('x', 1000) FROM generate_series(1, 20000) n`);
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const source = postgresSource({
    url: db.url,
    table: "a",
    key: ["id"],
    row: t.record({ id: t.int32(), note: t.string() }),
  });
  const signal = new AbortController().signal;
  const session = await source.connect({ pipeline: "p", until: "end", memo: new Map(), signal, notice() {} });
  onTestFinished(() => session.close());
  const locks = async () =>
    (
      await db.query(
        "SELECT FROM pg_locks WHERE relation = 'a'::regclass AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
      )
    ).length;
  const unpack = await source.unpacker();
  const ids: number[] = [];
  for await (const event of session.read((await session.inspect(undefined)).positions)) {
    if (event.kind !== "piece") continue;
    if (ids.length === 0) {
      expect(await locks()).toBe(1);
      timers.mock.calls.findLast(([, delay]) => delay === LONGEST_HOLD)[0]();
      await until("the lock to go", async () => (await locks()) === 0);
    }
    for (const { count, bytes, starts, ends } of unpack(event.piece)) {
      for (let row = 0; row < count; row++)
        ids.push(JSON.parse(String(Buffer.from(bytes.subarray(starts[row], ends[row])))).id);
    }
  }
  expect(ids).toEqual(Array.from({ length: 20_000 }, (_, i) => i + 1));
});
