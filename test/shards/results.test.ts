import { describe, expect, test } from "vitest";
import {
  count,
  json,
  kafka,
  max,
  pipeline,
  postgres,
  reshard,
  rewind,
  run,
  session,
  status,
  sum,
  t,
  tumbling,
} from "../../src/index.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { brokers, lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { dump, internalTopics, orders } from "./orders.ts";
import { type Setting, setting } from "./setting.ts";

type Source = ReturnType<Setting["source"]>;

const TABLES = ["per_sku", "busiest", "tokens", "visits", "totals", "latest"];

/** A combined shuffle, another after it, plain ones, two steps that the topic's key could serve, and an upsert. */
const sales = (source: Source, { url }: Database) =>
  pipeline("sales", (p) => {
    const db = postgres(url);
    const all = p.from(source).eventTime("at", { lateness: "2s" });
    const perSku = all
      .keyBy("sku")
      .window(tumbling("5s"))
      .aggregate("per-sku", { orders: count(), units: sum("qty") });
    perSku.to(db.table("per_sku"));
    perSku
      .keyBy("orders")
      .window(tumbling("10s"))
      .aggregate("busiest", { skus: count(), most: max("units") })
      .to(db.table("busiest"));
    all.keyBy("token").dedupe("tokens").select("token").to(db.table("tokens"));
    all.keyBy("user").window(tumbling("3s")).aggregate("visits", { orders: count() }).to(db.table("visits"));
    all
      .keyBy("user")
      .aggregate("totals", { units: sum("qty") })
      .to(db.table("totals"));
    all.to(db.table("latest", { mode: "upsert", key: ["user"] }));
  });

async function expectSame(db: Database, reference: Database, tables = TABLES): Promise<void> {
  for (const table of tables) {
    const expected = await dump(reference, table);
    expect(expected.length, table).toBeGreaterThan(3);
    expect(await dump(db, table), table).toEqual(expected);
  }
}

describe.skipIf(lacksKafka())("the output of shards equals that of one process", () => {
  test("with two processes, a shard that has no partition, and a partition that falls silent", async (context) => {
    const { topic, db, name, source, toEnd } = await setting(context, 3);
    const reference = await scratchDatabase();
    await topic.produce(orders(0, 1500));
    await topic.produce(orders(1500, 2500).filter(({ key }) => key === "user-7"));
    const alone = await toEnd(sales(source(), reference), { name: `${name}-alone` });
    const outcomes = await Promise.all([1, 2].map((workers) => toEnd(sales(source(), db), { shards: 4, workers })));

    await expectSame(db, reference);
    const committed = (of: "records" | "rows") => outcomes.reduce((total, outcome) => total + outcome.committed[of], 0);
    expect({ records: committed("records"), rows: committed("rows"), deadLetters: 0 }).toEqual(alone.committed);
    const ends = await withAdmin((admin) => admin.fetchTopicOffsets(topic.name));
    expect(await topic.committed(`onceflow-${name}`)).toEqual(
      ends.toSorted((a, b) => a.partition - b.partition).map(({ high }) => Number(high)),
    );
  });

  test.for([{}, { partitionedBy: "user" }])(
    "through resharding 1 to 4 to 2 to 1 in mid-stream, with %o",
    async (claim, context) => {
      const { topic, db, name, source, options, start, toEnd } = await setting(context, 5);
      const program = sales(source(claim), db);
      const shuffles = [];
      let next = 0;
      for (const shards of [1, 4, 2, 1]) {
        if (next > 0) expect(await reshard(program, { ...options({}), shards })).toMatchObject({ to: shards });
        await topic.produce(orders(next, next + 700));
        const running = start(program, { shards });
        await until("a checkpoint with records", () =>
          running.events.some((event) => event.kind === "checkpoint" && event.added.records > 0),
        );
        // It is stopped with windows open, rows in its shuffles, and records that it has not read.
        expect(await running.stop()).toMatchObject({ kind: "stopped" });
        await topic.produce(orders(next + 700, next + 830));
        next += 830;
        shuffles.push((await internalTopics(name)).length);
      }
      await toEnd(program);
      const reference = await scratchDatabase();
      const alone = await toEnd(sales(source(), reference), { name: `${name}-alone` });

      await expectSame(db, reference);
      expect((await status(program, { name })).entry?.totals).toEqual(alone.committed);
      await db.query(`TRUNCATE ${TABLES}`);
      await expect(rewind(program, { name, to: "start", confirm: true })).rejects.toMatchObject({
        code: "CANNOT_REWIND",
      });
      expect(shuffles).toEqual("partitionedBy" in claim ? [0, 3, 3, 0] : [0, 5, 5, 0]);
    },
  );

  test("for a join of two topics and for sessions, after which the shuffles are empty", async (context) => {
    const { topic, db, name, source, toEnd } = await setting(context, 3);
    const [payments, reference] = await Promise.all([scratchTopic({ partitions: 2 }), scratchDatabase()]);
    const Payment = t.record({ token: t.int64(), at: t.timestamp() });
    await topic.produce(orders(0, 900));
    await payments.produce(
      orders(0, 900)
        .filter((_, i) => i % 3 === 0)
        .map(({ value }) => String(value)),
    );
    const paid = ({ url }: Database) =>
      pipeline("paid", (p) => {
        const all = p.from(source()).eventTime("at");
        const right = p
          .from(kafka({ brokers, topic: payments.name, format: json(Payment) }))
          .eventTime("at")
          .rename({ at: "paid" });
        all
          .keyBy("token")
          .join("paid", right.keyBy("token"), { after: "1s", kind: "left" })
          .to(postgres(url).table("paid"));
        all
          .keyBy("sku")
          .window(session("100ms"))
          .aggregate("bursts", { orders: count() })
          .to(postgres(url).table("bursts"));
      });
    await toEnd(paid(reference), { name: `${name}-alone` });
    await toEnd(paid(db), { shards: 2 });

    await expectSame(db, reference, ["paid", "bursts"]);
    const topics = await internalTopics(name);
    const logs = await withAdmin((admin) => Promise.all(topics.map((one) => admin.fetchTopicOffsets(one))));
    expect(logs.flat().map(({ low, high }) => low === high && Number(high) > 0)).toEqual(new Array(6).fill(true));
  });

  test("a topic that is not partitioned as is claimed stops the run, and reshard mends that", async (context) => {
    const { topic, db, name, source, options, toEnd } = await setting(context, 4);
    const totals = (claim: object, { url }: Database) =>
      pipeline("totals", (p) => {
        p.from(source(claim)).keyBy("user").aggregate("totals", { orders: count() }).to(postgres(url).table("totals"));
      });
    await topic.produce(orders(0, 200));
    await toEnd(totals({ partitionedBy: "user" }, db), { shards: 2 });
    expect(await internalTopics(name)).toEqual([]);
    await topic.produce(orders(200, 400).map(({ value }) => String(value)));
    const stopped = await run(totals({ partitionedBy: "user" }, db), options({ shards: 2, until: "end" }));
    expect(stopped).toMatchObject({ kind: "failed", error: { code: "NOT_PARTITIONED" } });

    await reshard(totals({}, db), { ...options({}), shards: 2 });
    await toEnd(totals({}, db), { shards: 2 });
    const reference = await scratchDatabase();
    await toEnd(totals({}, reference), { name: `${name}-alone` });
    await expectSame(db, reference, ["totals"]);
  });
});
