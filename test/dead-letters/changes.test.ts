import { describe, expect, test } from "vitest";
import { load } from "../../src/index.ts";
import { scratchDatabase } from "../support/database.ts";
import { kafkaProducer, lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { expire, follow, lettersOf, replay, rows, runToEnd } from "./running.ts";

const change = (id: number, qty: unknown, partition = 0) => ({
  key: String(id),
  value: qty === null ? null : JSON.stringify({ id, qty }),
  partition,
});

async function stock(partitions: number) {
  const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic({ partitions })]);
  await db.query("CREATE TABLE stock (id int PRIMARY KEY, qty int CONSTRAINT small CHECK (qty < 10))");
  const source = { kind: "kafka", brokers: topic.brokers, topic: topic.name } as const;
  const program = load("stock", { source, target: db.url, table: "stock", mode: "upsert" });
  return { db, topic, program, relax: () => db.query("ALTER TABLE stock DROP CONSTRAINT small") };
}

describe.skipIf(lacksKafka())("replaying changes", () => {
  test("only those go in that no newer change has overtaken", async () => {
    const { db, topic, program, relax } = await stock(2);
    await topic.produce([
      ...[change(1, 10), change(1, 1)],
      ...[change(2, 20), change(2, null)],
      ...[change(3, 30), change(3, 31)],
      ...[change(4, 4), change(4, "x")],
      ...[change(5, "x"), change(6, 6, 1)],
      ...[change(7, "x", 1), change(7, 7, 1)],
    ]);
    await runToEnd(program);
    await relax();
    const fixes: Record<string, object> = { 4: { id: 4, qty: 40 }, 5: { id: 6, qty: 50 }, 7: { id: 7, qty: 70 } };
    const corrections = (await lettersOf(program)).map(({ id, key }) => {
      const fix = fixes[String(key)];
      return { id, payload: fix && Buffer.from(JSON.stringify(fix)) };
    });
    expect(await replay(program, { corrections })).toMatchObject({ replayed: 3, held: 4, refused: 0 });
    expect(await rows(db, "SELECT * FROM stock")).toEqual(["1 1", "3 31", "4 40", "6 6", "7 7"]);
    expect(Object.fromEntries((await lettersOf(program)).map(({ key, held }) => [String(key), held]))).toEqual({
      1: expect.stringContaining(`newer change, at ${topic.name}[0]@1.`),
      2: expect.stringContaining(`newer change, at ${topic.name}[0]@3.`),
      5: expect.stringContaining("another row"),
      7: expect.stringContaining(`newer change, at ${topic.name}[1]@2.`),
    });
  });

  test("a letter stays out once a later one has been replayed, or the log has lost its record", async () => {
    const { db, topic, program, relax } = await stock(1);
    await topic.produce([change(9, 90), change(1, 10), change(1, 11), change(2, 2), { key: "two", value: null }]);
    await runToEnd(program);
    await relax();
    await expire(topic.name, 1);
    const [, , later, tombstone] = await lettersOf(program);
    const corrections = [{ id: later.id }, { id: tombstone.id, key: Buffer.from("2") }];
    expect(await replay(program, { corrections })).toMatchObject({ replayed: 2 });
    expect(await replay(program)).toMatchObject({ replayed: 0, held: 2 });
    expect(await rows(db, "SELECT * FROM stock")).toEqual(["1 11"]);
    expect((await lettersOf(program)).map(({ held }) => held)).toEqual([
      expect.stringContaining("no longer holds"),
      expect.stringContaining("newer change"),
    ]);
  });

  test("a change that arrives during the replay wins", async () => {
    const { db, topic, program, relax } = await stock(1);
    const keys = Array.from({ length: 400 }, (_, id) => id);
    await topic.produce(keys.map((id) => change(id, 99)));
    const running = await follow(program);
    await until("the letters", async () => (await db.count("onceflow.dead_letters")) === keys.length);
    await relax();
    const producer = await kafkaProducer();
    let over = false;
    const replaying = replay(program, { patience: 30_000 }).finally(() => {
      over = true;
    });
    let sent = 0;
    while (!over && sent < keys.length) await producer.send({ topic: topic.name, messages: [change(sent++, 1)] });
    const { replayed, held } = await replaying;
    await running.stop();
    await runToEnd(program);
    expect(replayed + held).toBe(keys.length);
    expect(await rows(db, "SELECT * FROM stock")).toEqual(keys.map((id) => `${id} ${id < sent ? 1 : 99}`).sort());
  });
});
