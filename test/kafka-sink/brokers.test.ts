import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Cluster } from "../../src/clients/kafka/cluster.ts";
import { endApi, initApi, transactionsApi } from "../../src/clients/kafka/library.ts";
import { Link } from "../../src/clients/kafka/link.ts";
import { seedsOf } from "../../src/clients/kafka/options.ts";
import { json, kafkaSink, OnceflowError, pipeline, type RunEvent, run, t } from "../../src/index.ts";
import type { Target } from "../../src/sinks/sink.ts";
import { MemorySource } from "../../src/testing/index.ts";
import { type KafkaServer, startKafka } from "../../src/testing/services/kafka.ts";
import { runToEnd } from "../dead-letters/running.ts";
import { scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";
import { connected, ID, ids, kcat, opened, texts, valuesIn } from "./writing.ts";

describe.skipIf(lacks("java", "mvn", "kcat"))("the Kafka sink on two brokers", () => {
  /** The first is the controller, and holds the markers and the transactions' log. */
  let first: KafkaServer;
  let second: KafkaServer;
  let brokers: string[];
  let cluster: Cluster;

  beforeAll(async () => {
    const quick = {
      "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
      "broker.session.timeout.ms": 3000,
    };
    let quorum: unknown;
    first = await startKafka({
      settings(defaults) {
        quorum = defaults["controller.quorum.voters"];
        return quick;
      },
    });
    ({ brokers } = first);
    cluster = new Cluster({ brokers });
    await opened(kafkaSink({ brokers }).topic("warm", { create: true }), ID, "warm").then(({ session }) =>
      session.close(),
    );
    const { clusterId } = await withAdmin((admin) => admin.describeCluster(), brokers);
    second = await startKafka({
      format: [`--cluster-id=${clusterId}`],
      settings: (defaults) => ({
        ...quick,
        "node.id": 2,
        "process.roles": "broker",
        listeners: defaults["advertised.listeners"],
        "controller.quorum.voters": String(quorum),
      }),
    });
  });

  afterAll(() => Promise.all([cluster?.close(), first?.close(), second?.close()]));

  function lead({ name }: Topic, leaders: readonly number[]) {
    return withAdmin(async (admin) => {
      const partitionAssignment = leaders.map((leader, partition) => ({ partition, replicas: [leader] }));
      await admin.alterPartitionReassignments({ topics: [{ topic: name, partitionAssignment }] });
      await until("the move", async () => {
        const [{ partitions }] = (await admin.fetchTopicMetadata({ topics: [name] })).topics;
        return partitions.every(({ partitionId, replicas }) => String(replicas) === String(leaders[partitionId]));
      });
    }, brokers);
  }

  const idOf = ({ name }: Topic) => `onceflow-${name}/0`;
  const coordinator = () => cluster.link(seedsOf({ brokers })[0]);
  const stateOf = async (topic: Topic) =>
    (await coordinator().send(transactionsApi, [idOf(topic)])).transactionStates[0].transactionState;

  test("follows leaders that move after prepare, and keeps each partition's order", async () => {
    const topic = await scratchTopic({ brokers, partitions: 2 });
    await lead(topic, [1, 2]);
    const { write, stage } = await opened(kafkaSink({ brokers }).topic(topic.name, { key: "id" }), ID, topic.name);
    await write(1, ids(0, 100));
    const { commit } = await stage(2, ...Array.from({ length: 19 }, (_, i) => ids(100 * i + 100, 100 * i + 200)));
    await lead(topic, [2, 1]);
    await commit();
    const records = (await kcat(topic)).map(({ partition, key }) => [partition, Number(key)]);
    expect(records).toEqual(records.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]));
    expect(records.map(([, id]) => id).sort((a, b) => a - b)).toEqual(ids(0, 2000).map(({ id }) => id));
  });

  test("loses nothing in an outage that outlasts the transaction, and in which both are killed", async () => {
    const topic = await scratchTopic({ brokers, partitions: 2 });
    await lead(topic, [1, 2]);
    const source = new MemorySource({ format: json(t.record({ id: t.int32() })), records: texts(0, 100) });
    const program = (transactionTimeout?: number) =>
      pipeline(topic.name, (p) => {
        p.from(source).to(kafkaSink({ brokers, transactionTimeout }).topic(topic.name, { key: "id" }));
      });
    const state = scratchFolder();
    const stop = new AbortController();
    const onEvent = (event: RunEvent) => {
      if (event.kind === "checkpoint") void second.kill();
      if (event.kind === "recovering") stop.abort();
    };
    const struck = await run(program(1000), { state, signal: stop.signal, onEvent });
    expect(struck).toMatchObject({ committed: { rows: 100 } });

    await until("the timeout", async () => (await stateOf(topic)).endsWith("Abort"));
    await first.kill();
    await Promise.all([first.start(), second.start()]);

    source.append(texts(100, 200));
    await runToEnd(program(), { state });
    expect((await valuesIn(topic)).sort()).toEqual(texts(0, 200).sort());
    expect((await valuesIn(topic, "read_uncommitted")).length).toBeGreaterThan(200);
  });

  describe("when Kafka ends a transaction without a partition that has no leader", () => {
    /** The brokers of the two partitions of rows and of the markers, and what becomes of the request to commit. */
    const CASES = {
      "a commit misses rows": [[1, 2], 1, "sent"],
      "a commit misses the marker": [[1, 1], 2, "sent"],
      "a commit misses everything": [[2, 2], 2, "sent"],
      "a timeout misses rows": [[1, 2], 1, "lost"],
      "a timeout misses everything": [[2, 2], 2, "lost"],
      "resolve comes first": [[1, 1], 2, "sent"],
      "the outcome is forgotten": [[1, 2], 1, "sent"],
    } as const;
    const scenes: Record<
      string,
      { topic: Topic; target: Target; open: () => ReturnType<typeof opened>; fate: string }
    > = {};

    let duringOutage: { attempts: PromiseSettledResult<unknown>[]; states: string[] };

    beforeAll(async () => {
      const making = Object.entries(CASES).map(async ([name, [leaders, markersAt, fate]]) => {
        const topic = await scratchTopic({ brokers, partitions: 2 });
        const markers = await scratchTopic({ brokers, config: { "cleanup.policy": "compact" } });
        await Promise.all([lead(topic, leaders), lead(markers, [markersAt])]);
        // A timeout comes only after Kafka has missed the broker.
        const transactionTimeout = fate === "lost" ? 10_000 : undefined;
        const sink = kafkaSink({ brokers, markers: markers.name, transactionTimeout });
        const target = sink.topic(topic.name, { key: "id" });
        scenes[name] = { topic, target, open: () => opened(target, ID, topic.name), fate };
      });
      await Promise.all(making);

      const all = Object.values(scenes);
      const sessions = await Promise.all(all.map(({ open }) => open()));
      await Promise.all(sessions.map(({ write }) => write(1, ids(0, 10))));
      let waiting = 0;
      const outage = until("the requests to commit", () => waiting === all.length)
        .then(() => second.kill())
        .then(() => until("the outage", async () => (await cluster.describe()).brokers === 1));
      const { send } = Link.prototype;
      const spy = vi.spyOn(Link.prototype, "send").mockImplementation(async function (api, ...args) {
        if (api !== endApi) return send.call(this, api, ...args);
        waiting++;
        await outage;
        if (all.find(({ topic }) => idOf(topic) === args[0])?.fate === "sent") return send.call(this, api, ...args);
        throw new OnceflowError("passing", "KAFKA_UNREACHABLE", "The request was lost.");
      });
      const writes = await Promise.allSettled(sessions.map(({ write }) => write(2, ids(10, 20))));
      spy.mockRestore();
      for (const { topic } of all) await until("the end", async () => (await stateOf(topic)).startsWith("Complete"));
      const starts = await Promise.allSettled(all.map(({ open }) => open()));
      const states = await Promise.all(all.map(({ topic }) => stateOf(topic)));
      duringOutage = { attempts: [...writes, ...starts], states };
      await Promise.all(sessions.map(({ session }) => session.close()));
      await coordinator().send(initApi, idOf(scenes["the outcome is forgotten"].topic), 60_000, -1n, -1);
      await second.start();
    });

    test("no commit counts as done in the outage, and no start erases its outcome", () => {
      for (const attempt of duringOutage.attempts) expect(attempt).toMatchObject({ reason: { kind: "passing" } });
      const outcomes = Object.values(scenes).map(({ fate }) => (fate === "sent" ? "CompleteCommit" : "CompleteAbort"));
      expect(duringOutage.states).toEqual(outcomes);
    });

    test.for(Object.keys(CASES).slice(0, -2))("each row arrives once after %s", async (name) => {
      const { topic, open, fate } = scenes[name];
      const { session, write } = await open();
      expect(await session.holds()).toEqual({ id: fate === "sent" ? "c2" : "c1" });
      expect((await valuesIn(topic)).sort()).toEqual(texts(0, fate === "sent" ? 20 : 10).sort());
      await write(2, ids(10, 20));
      await write(3, ids(20, 30));
      expect((await valuesIn(topic)).sort()).toEqual(texts(0, 30).sort());
    });

    test("accepting the checkpoint that shows keeps a commit that does not show yet", async () => {
      const { topic, target, open } = scenes["resolve comes first"];
      const session = await connected(target, ID, topic.name);
      expect(await session.holds()).toEqual({ id: "c1", unsettled: true });
      await session.accept("c1");
      await (await open()).write(2, ids(10, 20));
      expect((await valuesIn(topic)).sort()).toEqual(texts(0, 20).sort());
    });

    test("a start does not guess an outcome that Kafka has forgotten", async () => {
      const { topic, open } = scenes["the outcome is forgotten"];
      const message = expect.stringContaining(`${topic.name}[1]@`);
      await expect(open()).rejects.toMatchObject({ kind: "fatal", code: "KAFKA_HANGING", message });
    });
  });
});
