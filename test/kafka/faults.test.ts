import { once } from "node:events";
import { rmSync, statSync, truncateSync } from "node:fs";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { type KafkaServer, startKafka } from "../../src/testing/services/kafka.ts";
import { freePort } from "../../src/testing/services/server.ts";
import { lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { expire, recreate } from "./admin.ts";
import { numbered, open, readAll } from "./reading.ts";

const passing = { kind: "passing" };

describe.skipIf(lacksKafka())("a topic", () => {
  test("that does not exist is not created, and near names are offered", async () => {
    const { name, brokers } = await scratchTopic();
    const slip = name.replace("test", "tset");
    await expect(open({ name: slip, brokers })).rejects.toMatchObject({
      kind: "usage",
      message: `Kafka has no topic "${slip}". Did you mean "${name}"?`,
    });
    expect(await withAdmin((admin) => admin.listTopics())).not.toContain(slip);
  });

  test("is found when the first broker named is down", async () => {
    const topic = await scratchTopic();
    await topic.produce(["a"]);
    const down = `127.0.0.1:${await freePort()}`;
    expect((await readAll({ ...topic, brokers: [down, ...topic.brokers] })).values()).toEqual(["a"]);
    await expect(open({ ...topic, brokers: [down] })).rejects.toMatchObject(passing);
  });

  test("is found when the first broker named is silent, and another service is told apart", async () => {
    const topic = await scratchTopic();
    const listen = async (greeting: string) => {
      const server = createServer((socket) => socket.on("error", () => {}).write(greeting));
      await once(server.listen(0, "127.0.0.1"), "listening");
      releaseAfterTest(() => server.close());
      return `127.0.0.1:${(server.address() as AddressInfo).port}`;
    };
    await topic.produce(["a"]);
    expect((await readAll({ ...topic, brokers: [await listen(""), ...topic.brokers] })).values()).toEqual(["a"]);
    const web = await listen("HTTP/1.1 400 Bad Request\r\n\r\n");
    await expect(open({ ...topic, brokers: [web] })).rejects.toThrow("its answer is not in Kafka's protocol");
  });

  test("whose unread offsets expire is a conflict that names them", async () => {
    const topic = await scratchTopic();
    await topic.produce(numbered(0, 10));
    const { positions } = await readAll(topic);
    await topic.produce(numbered(10, 30));
    await expire(topic, 20);

    const { read, session } = await open(topic);
    await expect(read(positions)).rejects.toMatchObject({ ...passing, code: "KAFKA_LOG_CHANGED" });
    const found = await session.inspect(positions);
    expect(found.conflicts).toMatchObject([
      { code: "OFFSETS_EXPIRED", what: expect.stringContaining("offsets 10-19") },
    ]);
    expect((await session.inspect(found.positions)).conflicts).toEqual([]);
    expect((await readAll(topic, found.positions)).values()).toEqual(numbered(20, 30));
  });

  test("that is created again is a conflict, even if it has grown past the old offset", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    await topic.produce(numbered(0, 4));
    const memo = new Map();
    const { follow, positions, values } = await open(topic, { until: "follow", memo });
    const following = follow();
    await following.until(() => values().length === 4);
    await recreate(topic);
    await topic.produce(numbered(100, 110).map((value) => ({ value })));
    expect(await following.failure).toMatchObject(passing);
    expect(values()).toHaveLength(4);

    const found = await (await open(topic, { memo })).session.inspect(positions);
    expect(found.conflicts).toMatchObject([{ code: "TOPIC_RECREATED" }]);
    expect((await readAll(topic, found.positions)).values()).toEqual(numbered(100, 110));
  });

  test("that vanishes after the run has seen it is a passing error", async () => {
    const topic = await scratchTopic();
    const memo = new Map();
    await open(topic, { memo });
    await topic.delete();
    await until("its end", () => withAdmin(async (admin) => !(await admin.listTopics()).includes(topic.name)));
    const { session } = await open(topic, { memo });
    const now = performance.now.bind(performance);
    const hurried = vi.spyOn(performance, "now").mockImplementation(() => 20 * now());
    releaseAfterTest(() => hurried.mockRestore());
    await expect(session.inspect(undefined)).rejects.toMatchObject({ ...passing, code: "KAFKA_UNKNOWN_TOPIC" });
  });
});

describe.skipIf(lacks("java", "mvn"))("a cluster", () => {
  let server: KafkaServer;
  let data: string;
  let quorum: string;
  /** A second listener, reached through a relay that can alter or withhold what the broker sends. */
  let relayed: string[];
  let relay: (chunk: Buffer) => Buffer | undefined;
  const sockets = new Set<Socket>();
  const front = createServer();

  beforeAll(async () => {
    data = scratchFolder();
    const back = await freePort();
    front.on("connection", (client) => {
      const broker = connect(back, "127.0.0.1").on("data", (chunk) => client.write(relay(chunk) ?? ""));
      client.pipe(broker);
      for (const socket of [client, broker]) sockets.add(socket.on("error", () => {}));
    });
    await once(front.listen(0, "127.0.0.1"), "listening");
    relayed = [`127.0.0.1:${(front.address() as AddressInfo).port}`];
    server = await startKafka({
      settings(defaults) {
        quorum = defaults["controller.quorum.voters"] as string;
        return {
          "log.dirs": data,
          listeners: `${defaults.listeners},RELAYED://127.0.0.1:${back}`,
          "advertised.listeners": `${defaults["advertised.listeners"]},RELAYED://${relayed[0]}`,
          "listener.security.protocol.map": `${defaults["listener.security.protocol.map"]},RELAYED:PLAINTEXT`,
        };
      },
    });
  });

  afterAll(async () => {
    for (const socket of sockets) socket.destroy();
    front.close();
    await server?.close();
    rmSync(data, { recursive: true, force: true });
  });

  test("whose bytes are damaged on the way gives a clear error", async () => {
    const topic = await scratchTopic({ brokers: server.brokers });
    await topic.produce(["sound"]);
    await topic.produce(["amount 100"]);
    relay = (chunk) => Buffer.from(chunk.toString("latin1").replace("amount 100", "amount 900"), "latin1");
    await expect(readAll({ ...topic, brokers: relayed })).rejects.toMatchObject({
      kind: "fatal",
      message: expect.stringContaining(`${topic.name}[0]@1 is corrupt: its checksum does not match`),
    });
  });

  test("that goes silent is a passing error", async () => {
    const topic = await scratchTopic({ brokers: server.brokers });
    relay = (chunk) => chunk;
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldAdvanceTime: true });
    releaseAfterTest(() => vi.useRealTimers());
    const { follow, backlog } = await open({ ...topic, brokers: relayed }, { until: "follow" });
    const following = follow();
    await following.until(() => backlog[0] === "caught-up");
    relay = () => undefined;
    const hurry = setInterval(() => vi.advanceTimersByTime(500), 20);
    releaseAfterTest(() => clearInterval(hurry));
    expect(await following.failure).toMatchObject({ ...passing, message: expect.stringContaining("silent for 10 s") });
  });

  test("that restarts is read on, and records that it lost are a conflict", async () => {
    const { brokers } = server;
    const [sound, lossy] = [await scratchTopic({ brokers }), await scratchTopic({ brokers })];
    const segment = join(data, `${lossy.name}-0`, "00000000000000000000.log");
    await sound.produce(numbered(0, 5));
    await lossy.produce(numbered(0, 5));
    const { size } = statSync(segment);
    await lossy.produce(numbered(5, 10));
    const { positions: lost } = await readAll(lossy);
    const latest = await (await open(lossy, { startAt: "latest" })).session.inspect(undefined);
    const before = await open(sound, { until: "follow" });
    const following = before.follow();
    await following.until(() => before.records.length === 5);

    await server.kill();
    expect(await following.failure).toMatchObject(passing);
    // As when a machine loses power with the end of the log in its page cache.
    truncateSync(segment, size);
    await server.start();

    await sound.produce(numbered(5, 10));
    const after = await readAll(sound, before.positions);
    expect(after.values()).toEqual(numbered(5, 10));
    expect(after.positions[0].epoch).toBeGreaterThan(before.positions[0].epoch);

    const { session, read } = await open(lossy, { until: "follow" });
    expect((await session.inspect(lost)).conflicts).toMatchObject([{ code: "LOG_TRUNCATED" }]);
    await lossy.produce(numbered(100, 110));
    await expect(read(lost)).rejects.toMatchObject({ ...passing, code: "KAFKA_LOG_CHANGED" });
    for (const stored of [lost, latest.positions]) {
      const found = await session.inspect(stored);
      expect(found).toMatchObject({ conflicts: [{ code: "LOG_DIVERGED" }], positions: { 0: { offset: 5, epoch: 0 } } });
      expect((await readAll(lossy, found.positions)).values()).toEqual(numbered(100, 110));
    }
  });

  test("whose leaders move is followed with no error", async () => {
    const { brokers } = server;
    const topic = await scratchTopic({ brokers, partitions: 2 });
    const { clusterId } = await withAdmin((admin) => admin.describeCluster(), brokers);
    const second = await startKafka({
      format: [`--cluster-id=${clusterId}`],
      settings: (defaults) => ({
        "node.id": 2,
        "process.roles": "broker",
        listeners: defaults["advertised.listeners"],
        "controller.quorum.voters": quorum,
      }),
    });
    releaseAfterTest(() => second.close());
    const { follow, values, positions, backlog } = await open(topic, { until: "follow" });
    const following = follow();

    let sent = 0;
    for (const leaders of [
      [2, 1],
      [1, 2],
    ]) {
      await topic.produce(numbered(sent, sent + 100));
      await withAdmin(async (admin) => {
        const partitionAssignment = leaders.map((leader, partition) => ({ partition, replicas: [leader] }));
        await admin.alterPartitionReassignments({ topics: [{ topic: topic.name, partitionAssignment }] });
        await until("the move", async () => {
          const [{ partitions }] = (await admin.fetchTopicMetadata({ topics: [topic.name] })).topics;
          return partitions.every(({ partitionId, leader }) => leader === leaders[partitionId]);
        });
      }, brokers);
      await topic.produce(numbered(sent + 100, sent + 200));
      sent += 200;
      await following.until(() => values().length >= sent && backlog[0] === "caught-up" && backlog[1] === "caught-up");
    }
    expect(values().sort()).toEqual(numbered(0, sent).sort());
    expect(positions[0].epoch).toBeGreaterThan(1);
  });
});
