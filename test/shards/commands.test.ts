import { describe, expect, test } from "vitest";
import {
  count,
  file,
  json,
  kafkaSink,
  pipeline,
  postgres,
  type RunOptions,
  replayDeadLetters,
  reset,
  reshard,
  resolve,
  rewind,
  run,
  status,
  tumbling,
} from "../../src/index.ts";
import type { Sources } from "../../src/plan/pipeline.ts";
import { databaseNamed, query, scratchDatabase } from "../support/database.ts";
import { brokers, lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import { internalTopics, orders } from "./orders.ts";
import { Order, type Setting, setting } from "./setting.ts";

const counts = ({ source }: Setting, url: string, step = "counts") =>
  pipeline("counts", (p) =>
    p.from(source()).keyBy("sku").aggregate(step, { n: count() }).to(postgres(url).table("counts")),
  );

describe.skipIf(lacksKafka())("with several shards", () => {
  test("status adds them up, resolve and reset take all of them, and rewind refuses", async (context) => {
    const given = await setting(context, 3);
    const { topic, db, name, start, toEnd, options } = given;
    const program = counts(given, db.url);
    await topic.produce(orders(0, 100));
    await toEnd(program, { shards: 2 });
    await topic.produce(orders(100, 130));
    const found = await status(program, { name });
    expect(found).toMatchObject({ entry: { totals: { records: 100, rows: 100 } }, conflicts: [] });
    expect(Object.keys(found.lag[`kafka:${topic.name}`].partitions)).toEqual(["0", "1", "2"]);
    expect(found.group?.shards.map(({ process }) => process)).toEqual([undefined, undefined]);
    expect(found.group?.shards.reduce((sum, { lag }) => sum + lag, 0)).toBe(30);
    await expect(rewind(program, { name, to: "start", confirm: true })).rejects.toThrow("has several shards");

    const renamed = counts(given, db.url, "renamed");
    expect(await run(renamed, options({ shards: 2 }))).toMatchObject({ kind: "conflict" });
    await expect(reshard(renamed, { ...options({}), shards: 3 })).rejects.toThrow("onceflow resolve");
    expect(await resolve(renamed, { name })).toMatchObject({ applied: false });
    expect(await resolve(renamed, { name, confirm: true })).toMatchObject({ applied: true });
    const running = start(renamed, { shards: 2 });
    await until("the rest", async () => (await db.count("counts")) === 130);
    await expect(reset(renamed, { name, confirm: true })).rejects.toMatchObject({ code: "PIPELINE_RUNNING" });
    await expect(reshard(renamed, { ...options({}), shards: 3 })).rejects.toMatchObject({ code: "PIPELINE_RUNNING" });
    await running.stop();

    expect(await reset(renamed, { name })).toMatchObject({ applied: false, occupied: ["counts"] });
    await db.query("DELETE FROM counts");
    expect(await reset(renamed, { name })).toMatchObject({ applied: true });
    await toEnd(program, { shards: 3 });
    expect(await db.query("SELECT count(*)::int, max(n)::int FROM counts")).toEqual([{ count: 130, max: 5 }]);
  });

  test("each dead letter is replayed once, also after a reshard, and a Kafka target gets each row once", async (context) => {
    const given = await setting(context, 4);
    const { topic, db, name, source, options, start, toEnd } = given;
    const copy = await scratchTopic();
    await db.query(
      "CREATE TABLE ids (id bigint CONSTRAINT few CHECK (id % 10 > 0)); CREATE TABLE counts (sku text, n bigint CONSTRAINT few CHECK (n <> 2))",
    );
    const program = pipeline("both", (p) => {
      const all = p.from(source());
      all.select("id").to(postgres(db.url).table("ids"));
      all.keyBy("sku").aggregate("counts", { n: count() }).to(postgres(db.url).table("counts"));
      all.to(kafkaSink({ brokers }).topic(copy.name));
    });
    await topic.produce(orders(0, 200));
    expect((await toEnd(program, { shards: 3 })).committed.deadLetters).toBe(20 + 29);
    await db.query("ALTER TABLE ids DROP CONSTRAINT few; ALTER TABLE counts DROP CONSTRAINT few");
    for (const shards of [2, 3]) await reshard(program, { ...options({}), shards });

    expect(await replayDeadLetters(program, { name, step: "postgres:ids", patience: 0 })).toMatchObject({
      replayed: 0,
      queued: 20,
    });
    await topic.produce(orders(200, 300));
    const running = start(program, { shards: 3 });
    await running.holds(3);
    expect(await replayDeadLetters(program, { name, step: "postgres:counts", patience: 30_000 })).toMatchObject({
      replayed: 29,
    });
    await running.stop();
    await toEnd(program, { shards: 3 });
    const tally =
      "SELECT (SELECT count(DISTINCT id) || ' ' || count(*) FROM ids) AS ids, count(DISTINCT (sku, n)) || ' ' || count(*) AS counts FROM counts";
    expect(await db.query(tally)).toEqual([{ ids: "300 300", counts: "300 300" }]);
    expect(await db.count("onceflow.dead_letters")).toBe(0);
    const back = pipeline("back", (p) =>
      p
        .from(source({ topic: copy.name }))
        .select("id")
        .to(postgres(db.url).table("back")),
    );
    await toEnd(back, { name: `${name}-back` });
    expect(await db.query("SELECT count(DISTINCT id)::int AS ids, count(*)::int FROM back")).toEqual([
      { ids: 300, count: 300 },
    ]);
  });

  test("a lead that goes back is exact with no shuffle, and stops the run with one", async (context) => {
    const given = await setting(context, 2);
    const { topic, db, name, source, options, toEnd } = given;
    const server = process.env.DATABASE_URL as string;
    const backup = databaseNamed(server, `${db.name}_backup`);
    context.onTestFinished(backup.drop);
    const plain = (url: string) =>
      pipeline("plain", (p) => p.from(source()).select("id").to(postgres(url).table("ids")));
    const both = (url: string) =>
      Promise.all([toEnd(counts(given, url), { shards: 2 }), toEnd(plain(url), { shards: 2, name: `${name}-plain` })]);
    await topic.produce(orders(0, 100));
    await both(db.url);
    await query(server, `CREATE DATABASE ${backup.name} TEMPLATE ${db.name}`);
    await topic.produce(orders(100, 200));
    await both(db.url);

    await toEnd(plain(backup.url), { shards: 2, name: `${name}-plain` });
    expect(await backup.query("SELECT count(DISTINCT id)::int AS ids, count(*)::int FROM ids")).toEqual([
      { ids: 200, count: 200 },
    ]);
    expect(await run(counts(given, backup.url), options({ shards: 2 }))).toMatchObject({ kind: "conflict" });
    const { conflicts } = await resolve(counts(given, backup.url), { name });
    const diverged = conflicts.find(({ code }) => code === "FOLLOWER_DIVERGED");
    expect(diverged?.consequence).toMatch(/targets after it count twice .* onceflow reset/);
    expect(await backup.count("counts")).toBe(100);

    await backup.query("TRUNCATE counts");
    expect(await reset(counts(given, backup.url), { name })).toMatchObject({ applied: true });
    await toEnd(counts(given, backup.url), { shards: 2 });
    const tally = "SELECT sku, n FROM counts ORDER BY 1, 2";
    expect(await backup.query(tally)).toEqual(await db.query(tally));
  });

  test("a flood of rows that are refused after a shuffle stops the run", async (context) => {
    const given = await setting(context, 2);
    await given.db.query("CREATE TABLE counts (sku text, n bigint CHECK (n < 0))");
    await given.topic.produce(orders(0, 6000));
    const outcome = await run(counts(given, given.db.url), given.options({ shards: 2, until: "end" }));
    expect(outcome).toMatchObject({ kind: "failed", error: { code: "FLOOD" } });
  });

  test("a shuffle's topic that was deleted stops the run", async (context) => {
    const given = await setting(context, 2);
    await given.topic.produce(orders(0, 50));
    await given.toEnd(counts(given, given.db.url), { shards: 2 });
    const topics = await internalTopics(given.name);
    await withAdmin((admin) => admin.deleteTopics({ topics }));
    await until("the deletion", async () => (await internalTopics(given.name)).length === 0);
    expect(await run(counts(given, given.db.url), given.options({ shards: 2 }))).toMatchObject({ kind: "conflict" });
  });

  test("what cannot be right across shards is refused before anything is written", async (context) => {
    const { topic, db, source, options } = await setting(context, 2);
    const [other, table] = [await scratchDatabase(), postgres(db.url).table("t")];
    const files = () => file({ path: scratchFolder(), format: json(Order) });
    const prices = await scratchTopic();
    const cases: [string, (p: Sources) => void, RunOptions?][] = [
      ["reads no topic", (p) => p.from(files()).to(table), { shards: 1 }],
      ["is none", (p) => p.from(source()).union(p.from(files())).to(table)],
      [
        "source dead letters",
        (p) => [p.from(source()).to(table), p.deadLetters().to(postgres(db.url).table("letters"))],
      ],
      ["in one transaction", (p) => p.from(source()).to(postgres(db.url).table("t", { mode: "replace" }))],
      ["--ledger", (p) => p.from(source()).to(kafkaSink({ brokers }).topic(prices.name))],
      [
        "two databases",
        (p) => [p.from(source())].map((all) => [all.to(table), all.to(postgres(other.url).table("t"))]),
      ],
      ["--drain", (p) => p.from(source()).to(table), { drain: true }],
      ["from 1 to 128", (p) => p.from(source()).to(table), { shards: 129 }],
      [
        "Call eventTime first",
        (p) =>
          p
            .from(source())
            .keyBy("id")
            .dedupe("once")
            .eventTime("at")
            .keyBy("sku")
            .window(tumbling("1m"))
            .aggregate("n", { n: count() })
            .to(table),
      ],
      [
        "read its table up to date",
        (p) =>
          p
            .from(source())
            .keyBy("sku")
            .joinTable(
              "priced",
              p
                .from(source({ topic: prices.name }))
                .select("sku")
                .keyBy("sku"),
            )
            .to(table),
      ],
    ];
    await topic.produce(orders(0, 10));
    for (const [why, declare, more] of cases) {
      const outcome = await run(pipeline("wrong", declare), options({ shards: 2, until: "end", ...more }));
      expect(outcome).toMatchObject({
        kind: "failed",
        error: { kind: "usage", message: expect.stringContaining(why) },
      });
    }
    expect(await db.query("SELECT to_regnamespace('onceflow') AS found")).toEqual([{ found: null }]);
  });
});
