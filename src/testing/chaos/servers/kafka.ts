import { randomBytes } from "node:crypto";
import kafkajs, { type Admin, type Kafka, type PartitionMetadata } from "kafkajs";
import { startProxy, type TcpProxy } from "../../proxy.ts";
import { type KafkaServer, startKafka } from "../../services/kafka.ts";
import { freePort } from "../../services/server.ts";
import { eventually } from "../wait.ts";

/** Node 1 is also the controller. Each has a second listener, which it advertises at the address of its proxy. */
async function startCluster(proxies: readonly TcpProxy[]): Promise<KafkaServer[]> {
  const controller = `127.0.0.1:${await freePort()}`;
  const format = [`--cluster-id=${randomBytes(16).toString("base64url")}`];
  const starts = proxies.map((proxy, index) =>
    startKafka({
      format,
      settings: ({ "advertised.listeners": direct }) => ({
        "node.id": index + 1,
        "process.roles": index === 0 ? "broker,controller" : "broker",
        listeners: `${direct},PROXIED://127.0.0.1:${proxy.target}${index === 0 ? `,CONTROLLER://${controller}` : ""}`,
        "advertised.listeners": `${direct},PROXIED://127.0.0.1:${proxy.port}`,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": `1@${controller}`,
        "default.replication.factor": Math.min(2, proxies.length),
        "auto.leader.rebalance.enable": false,
        "auto.create.topics.enable": false,
        // A loader that is a member of its group is then soon missed when it is killed.
        "group.min.session.timeout.ms": 1000,
      }),
    }),
  );
  const started = await Promise.allSettled(starts);
  if (started.some(({ status }) => status === "rejected")) {
    await Promise.allSettled([...starts, ...proxies].map(async (part) => (await part).close()));
  }
  return Promise.all(starts);
}

/** Brokers of the harness's own, which loaders reach through proxies, or given ones, which are left in peace. */
export class ScratchKafka {
  /** By node id less one. Empty if the brokers were given. */
  readonly brokers: readonly KafkaServer[];
  readonly proxies: readonly TcpProxy[];
  readonly direct: readonly string[];
  readonly proxied: readonly string[];
  /** The scratch topics that exist now. */
  readonly topics = new Set<string>();

  static async start(brokers: number | readonly string[]): Promise<ScratchKafka> {
    if (typeof brokers !== "number") return new ScratchKafka([], [], brokers);
    const proxies = await Promise.all(Array.from({ length: brokers }, async () => startProxy(await freePort())));
    const servers = await startCluster(proxies);
    return new ScratchKafka(
      servers,
      proxies,
      servers.flatMap((server) => server.brokers),
    );
  }

  private constructor(brokers: readonly KafkaServer[], proxies: readonly TcpProxy[], direct: readonly string[]) {
    this.brokers = brokers;
    this.proxies = proxies;
    this.direct = direct;
    this.proxied = proxies.length > 0 ? proxies.map(({ port }) => `127.0.0.1:${port}`) : direct;
  }

  client({ retries }: { readonly retries: number }): Kafka {
    const retry = { retries, initialRetryTime: 50, maxRetryTime: 1000 };
    return new kafkajs.Kafka({
      brokers: [...this.direct],
      logLevel: kafkajs.logLevel.NOTHING,
      connectionTimeout: 5000,
      retry,
    });
  }

  /** Those of all scratch topics. */
  partitions(): Promise<(PartitionMetadata & { readonly topic: string })[]> {
    return this.#ask(async (admin) => {
      const { topics } = await admin.fetchTopicMetadata({ topics: [...this.topics] });
      return topics.flatMap(({ name, partitions }) => partitions.map((partition) => ({ ...partition, topic: name })));
    });
  }

  /** Waits until each partition has a leader that answers, and all its replicas are in step. */
  async settled(): Promise<void> {
    const replicas = Math.min(2, this.brokers.length);
    const isSound = (partition: PartitionMetadata) =>
      partition.replicas.length === replicas && partition.isr.length === replicas;
    await eventually(async () => (await this.partitions()).every(isSound));
    for (const topic of this.topics) await this.#ask((admin) => admin.fetchTopicOffsets(topic));
  }

  /** Gives each partition to the two brokers that do not lead it, and says how many got a new leader. */
  async moveLeaders(): Promise<number> {
    const before = await this.partitions();
    const others = (leader: number) => this.brokers.map((_, index) => index + 1).filter((id) => id !== leader);
    const topics = [...this.topics].map((topic) => ({
      topic,
      partitionAssignment: before
        .filter((partition) => partition.topic === topic)
        .map(({ partitionId, leader }) => ({ partition: partitionId, replicas: others(leader) })),
    }));
    await this.#ask((admin) => admin.alterPartitionReassignments({ topics }).then(() => true));
    const isAsBefore = (now: (typeof before)[number]) =>
      before.some(
        ({ topic, partitionId, leader }) =>
          topic === now.topic && partitionId === now.partitionId && leader === now.leader,
      );
    await eventually(async () => !(await this.partitions()).some(isAsBefore));
    return before.length;
  }

  async heal(): Promise<void> {
    for (const proxy of this.proxies) proxy.resume();
    await Promise.all(this.brokers.map((broker) => broker.start()));
  }

  async close(): Promise<void> {
    await Promise.all([...this.proxies, ...this.brokers].map((part) => part.close()));
  }

  /** On a new connection each time, so that no answer comes from a cache. */
  #ask<T>(question: (admin: Admin) => Promise<T>): Promise<NonNullable<T>> {
    return eventually(async () => {
      const admin = this.client({ retries: 0 }).admin();
      try {
        await admin.connect();
        return await question(admin);
      } finally {
        await admin.disconnect();
      }
    });
  }
}
