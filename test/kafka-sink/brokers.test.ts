import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Cluster } from "../../src/clients/kafka/cluster.ts";
import { transactionsApi } from "../../src/clients/kafka/library.ts";
import { seedsOf } from "../../src/clients/kafka/options.ts";
import { json, kafkaSink, pipeline, type RunEvent, run, t } from "../../src/index.ts";
import { MemorySource } from "../../src/testing/index.ts";
import { type KafkaServer, startKafka } from "../../src/testing/services/kafka.ts";
import { runToEnd } from "../dead-letters/running.ts";
import { scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { ID, ids, kcat, opened, texts, valuesIn } from "./writing.ts";

describe.skipIf(lacks("java", "mvn", "kcat"))("the Kafka sink on two brokers", () => {
  /** The first is the controller, and holds the markers and the transactions' log. */
  let first: KafkaServer;
  let second: KafkaServer;
  let brokers: string[];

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

  afterAll(() => Promise.all([first?.close(), second?.close()]));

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

    const cluster = new Cluster({ brokers });
    releaseAfterTest(() => cluster.close());
    await until("the timeout", async () => {
      const { transactionStates } = await cluster
        .link(seedsOf({ brokers })[0])
        .send(transactionsApi, [`onceflow-${topic.name}/0`]);
      return transactionStates[0].transactionState.endsWith("Abort");
    });
    await first.kill();
    await Promise.all([first.start(), second.start()]);

    source.append(texts(100, 200));
    await runToEnd(program(), { state });
    expect((await valuesIn(topic)).sort()).toEqual(texts(0, 200).sort());
    expect((await valuesIn(topic, "read_uncommitted")).length).toBeGreaterThan(200);
  });
});
