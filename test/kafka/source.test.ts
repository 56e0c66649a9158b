import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { kafkaProducer, lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { growTo } from "./admin.ts";
import { numbered, open, positionAt, readAll } from "./reading.ts";
import { interleaveTransactions, transactionalProducer, untilLogEnds } from "./transactions.ts";

const MIB = 2 ** 20;

describe.skipIf(lacksKafka())("reading", () => {
  test("gives each record once and in order, in pieces of up to 2 MiB, and resumes", async () => {
    const topic = await scratchTopic({ partitions: 3 });
    const sent = numbered(0, 30_000, "x".repeat(400));
    await topic.produce(sent);
    const first = await readAll(topic);
    for (const partition of [0, 1, 2]) {
      const values = first.records.filter((record) => record.partition === partition).map(({ value }) => value);
      expect(values.join()).toBe(sent.filter((_, i) => i % 3 === partition).join());
    }
    expect(Math.max(...first.pieces.map(({ bytes }) => bytes))).toBeLessThanOrEqual(2 * MIB);
    expect(first.session.progress()).toEqual({ unit: "records", done: 30_000, left: 0 });

    await topic.produce(numbered(0, 3));
    expect((await readAll(topic, first.positions)).values().sort()).toEqual(numbered(0, 3));
  });

  test("gives no aborted record and no marker, from any offset", async () => {
    const topic = await scratchTopic();
    const { committed, end } = await interleaveTransactions(topic);
    const at = await positionAt(topic);
    for (let start = 0; start <= end; start++) {
      const { values, positions } = await readAll(topic, at(start));
      expect(values()).toEqual(committed.filter((id) => id >= start).map((id) => `{"id":${id}}`));
      expect(positions[0].offset).toBe(end);
    }
  });

  test("stops at the end seen at the run's start, also after a recovery", async () => {
    const topic = await scratchTopic();
    await topic.produce(numbered(0, 5));
    const memo = new Map();
    const { positions } = await (await open(topic, { memo })).session.inspect(undefined);
    await topic.produce(numbered(5, 10));
    const recovered = await readAll(topic, positions, { memo });
    expect(recovered.values()).toEqual(numbered(0, 5));
    expect(recovered.backlog).toEqual({ 0: "behind" });
  });

  test("resumes inside a compacted gap, and passes a fetch that holds only an empty batch", async () => {
    const config = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "100" };
    const topic = await scratchTopic({ config });
    // The cleaner keeps an idempotent producer's last batch, even with no records left in it.
    const idempotent = await kafkaProducer({ idempotent: true });
    const plain = await kafkaProducer();
    const send = (keys: string, producer = plain) =>
      producer.send({ topic: topic.name, messages: [...keys].map((key) => ({ key, value: key })) });
    await send("abcxd");
    await send("bc");
    await send("ad", idempotent);
    const memo = new Map();
    await (await open(topic, { memo })).session.inspect(undefined);
    await send("abcd");
    await sleep(300);
    await send("z");
    await until("compaction", async () => (await readAll(topic)).records.length === 6);

    const at = await positionAt(topic);
    const surviving = [3, 9, 10, 11, 12, 13];
    for (let start = 0; start <= 14; start++) {
      const { records } = await readAll(topic, at(start));
      expect(records.map(({ offset }) => offset)).toEqual(surviving.filter((offset) => offset >= start));
    }
    const upToTheEmptyBatch = await readAll(topic, at(5), { memo });
    expect(upToTheEmptyBatch.pieces).toEqual([]);
    expect(upToTheEmptyBatch.positions[0].offset).toBe(9);
  });

  test("reads a 10 MB record between two small ones, beside a busy partition", async () => {
    const topic = await scratchTopic({ partitions: 2, config: { "max.message.bytes": "20000000" } });
    await topic.produce(numbered(0, 8000, "x".repeat(400)).map((value) => ({ value, partition: 0 })));
    for (const value of ["a", "b".repeat(10_000_000), "c"]) await topic.produce([{ value, partition: 1 }]);
    const { records } = await readAll(topic);
    expect(records.filter(({ partition }) => partition === 1).map(({ value }) => value.length)).toEqual([1, 1e7, 1]);
    expect(records).toHaveLength(8003);
  });

  test("reads only a few MiB ahead of a stalled consumer, and serves all partitions in turn", async () => {
    const topic = await scratchTopic({ partitions: 20 });
    const producer = await kafkaProducer();
    const messages = Array.from({ length: 20 }, (_, partition) => ({ value: Buffer.alloc(100_000, 120), partition }));
    for (let i = 0; i < 40; i++) await producer.send({ topic: topic.name, messages });
    const { session } = await open(topic);
    const { positions } = await session.inspect(undefined);

    const sockets: Socket[] = [];
    const note = (message: unknown) => sockets.push((message as { socket: Socket }).socket);
    subscribe("net.client.socket", note);
    const order: string[] = [];
    for await (const event of session.read(positions)) {
      if (event.kind !== "piece" || order.push(event.partition) > 1) continue;
      await sleep(1000);
      unsubscribe("net.client.socket", note);
      const received = sockets.reduce((sum, socket) => sum + socket.bytesRead, 0);
      expect(received).toBeGreaterThan(4 * MIB);
      expect(received).toBeLessThan(20 * MIB);
    }
    expect(new Set(order.slice(0, 30)).size).toBe(20);
  });

  test("keeps backlogs of different lengths abreast, and starves none", async () => {
    const topic = await scratchTopic({ partitions: 3 });
    const producer = await kafkaProducer();
    const value = Buffer.alloc(50_000, 120);
    const lengths = [800, 200, 8];
    for (const [partition, length] of lengths.entries()) {
      const messages = Array(4).fill({ value, partition });
      for (let sent = 0; sent < length; sent += 4) await producer.send({ topic: topic.name, messages });
    }
    const { session } = await open(topic);
    const offsets = [0, 0, 0];
    for await (const event of session.read((await session.inspect(undefined)).positions)) {
      if (event.kind !== "piece") continue;
      offsets[Number(event.partition)] = event.position.offset;
      expect(Math.abs(offsets[0] / lengths[0] - offsets[1] / lengths[1])).toBeLessThan(0.3);
      if (offsets[0] > lengths[0] / 2) expect(offsets[2]).toBe(lengths[2]);
    }
    expect(offsets).toEqual(lengths);
  });

  test("reads more partitions than one fetch names", async () => {
    const topic = await scratchTopic({ partitions: 150 });
    await topic.produce(numbered(0, 140));
    const { values, backlog } = await readAll(topic);
    expect(values().sort()).toEqual(numbered(0, 140).sort());
    expect(Object.values(backlog)).toEqual(Array(150).fill("caught-up"));
  });

  test("rejects a waiting read when the session is given up", async () => {
    const { follow, abort, backlog } = await open(await scratchTopic(), { until: "follow" });
    const following = follow();
    await following.until(() => backlog[0] === "caught-up");
    abort.abort();
    expect(await following.failure).toMatchObject({ kind: "passing" });
  });

  test("commits offsets to the pipeline's group, or to a named one", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    await topic.produce(numbered(0, 5));
    for (const group of [undefined, `${topic.name}-lag`]) {
      const { read, session, positions, pipeline } = await open(topic, { group });
      await read();
      await session.acknowledge?.(positions);
      expect(await topic.committed(group ?? `onceflow-${pipeline}`)).toEqual([3, 2]);
    }
  });
});

describe.skipIf(lacksKafka())("backlog", () => {
  test("is behind at first, and caught up once a fetch has confirmed it", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    await topic.produce([{ value: "a", partition: 0 }]);
    const { pieces, backlog } = await readAll(topic);
    expect(pieces[0].backlog).toEqual({ 0: "behind", 1: "behind" });
    expect(backlog).toEqual({ 0: "caught-up", 1: "caught-up" });
  });

  test("is behind while a transaction is open", async () => {
    const topic = await scratchTopic();
    const { follow, backlog, values } = await open(topic, { until: "follow" });
    const following = follow();
    await following.until(() => backlog[0] === "caught-up");
    const transaction = await (await transactionalProducer(topic)).transaction();
    await transaction.send({ topic: topic.name, messages: [{ value: "a" }] });
    await following.until(() => backlog[0] === "behind");
    expect(await readAll(topic)).toMatchObject({ records: [], backlog: { 0: "behind" } });

    await transaction.commit();
    await untilLogEnds(topic, 2);
    await following.until(() => backlog[0] === "caught-up");
    expect(values()).toEqual(["a"]);
  });
});

describe.skipIf(lacksKafka())("starting at latest", () => {
  test("skips what is there, and reads a later partition from its beginning", async () => {
    const topic = await scratchTopic();
    await topic.produce(["old"]);
    const { session, follow, values } = await open(topic, { startAt: "latest", until: "follow" });
    const { positions } = await session.inspect(undefined);
    expect(positions[0]).toMatchObject({ offset: 1, epoch: 0 });
    const following = follow(positions);
    await growTo(topic, 2);
    await topic.produce([{ value: "new", partition: 1 }]);
    await following.until(() => values().length > 0);
    expect(values()).toEqual(["new"]);

    const restarted = await (await open(topic, { startAt: "latest" })).session.inspect(positions);
    expect(restarted).toMatchObject({ conflicts: [], positions: { 1: { offset: 0 } }, lag: { partitions: { 1: 1 } } });
  });
});

describe.skipIf(lacksKafka())("metadata", () => {
  test("gives keys, places, times and headers with nothing lost", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    const headers = { a: ["1", 'é"\n'], binary: Buffer.from([0xff, 0]), nul: "\0" };
    await topic.produce([
      { partition: 1, key: "clé", value: "1", timestamp: "1700000000123", headers },
      { partition: 1, key: null, value: "2", timestamp: "1600000000000" },
      { partition: 1, key: Buffer.from([0xc3]), value: "3" },
      { partition: 1, key: "", value: null },
    ]);
    const metadata = { key: "k", partition: "p", offset: "o", timestamp: "t", headers: "h" };
    const { records } = await readAll(topic, undefined, { metadata });
    expect(records).toMatchObject([
      { k: "clé", p: 1, o: 0n, t: 1700000000123000n, refused: undefined },
      { k: null, p: 1, o: 1n, t: 1600000000000000n, h: "[]", refused: undefined },
      { refused: expect.stringContaining("keyBytes") },
      { k: "", refused: expect.stringContaining("tombstone") },
    ]);
    expect(JSON.parse(records[0].h as string)).toEqual([
      { key: "a", value: "1" },
      { key: "a", value: 'é"\n' },
      { key: "binary", valueBase64: "/wA=" },
      { key: "nul", valueBase64: "AA==" },
    ]);
    const [, , binary] = (await readAll(topic, undefined, { metadata: { keyBytes: "k" } })).records;
    expect([[...(binary.k as Uint8Array)], binary.refused]).toEqual([[0xc3], undefined]);
  });

  test("gives the broker's time on a topic with log-append time", async () => {
    const topic = await scratchTopic({ config: { "message.timestamp.type": "LogAppendTime" } });
    const producer = await kafkaProducer();
    const messages = ["1000", "9000"].map((timestamp) => ({ value: "a", timestamp }));
    const [{ logAppendTime }] = await producer.send({ topic: topic.name, messages });
    const { records } = await readAll(topic, undefined, { metadata: { timestamp: "t" } });
    expect(records.map(({ t }) => t)).toEqual(Array(2).fill(BigInt(logAppendTime as string) * 1000n));
  });
});
