import { crc32c } from "@node-rs/crc32";
import { OnceflowError } from "../../data/errors.ts";
import { groupBy } from "../../data/tally.ts";
import { SETTLE_MS } from "./admin.ts";
import { HEADER } from "./batch.ts";
import type { Cluster } from "./cluster.ts";
import { errorName, FENCED, producerRefusal, Unsettled } from "./faults.ts";
import { type Identity, openTransactions, type Standing, wasCommitted } from "./hanging.ts";
import { endApi, enlistApi, findCoordinatorApi, initApi, transactionsApi } from "./library.ts";
import type { Link } from "./link.ts";
import { partitionText } from "./offsets.ts";
import type { Address } from "./options.ts";
import { type Load, produce } from "./produce.ts";

const TRANSACTION_KEY = 1;
const SEQUENCES = 2 ** 31;
const LONGEST_POLL_MS = 50;

/**
 * One epoch of a transactional id. While its transactions succeed, no other producer of that id has written since
 * `fence`. After an error it must not be used again: a request that got no answer may still arrive, and only a new
 * epoch keeps a late EndTxn from committing half of the next transaction.
 *
 * Kafka 4.3 and 4.4 end a transaction without the partitions that have no leader just then (KAFKA-20734). There its
 * records would share the fate of the next one. So none begins until every partition has ended the last.
 */
export class Producer {
  readonly #cluster: Cluster;
  readonly #transactionalId: string;
  readonly #timeout: number;
  readonly #sequences = new Map<string, number>();
  #coordinator: Address | undefined;
  #identity: Identity = { producerId: -1n, producerEpoch: -1 };

  /** Ends every earlier producer of this id, and waits until its last transaction is settled in these topics. */
  static async fence(cluster: Cluster, id: string, timeout: number, topics: readonly string[]): Promise<Producer> {
    const producer = new Producer(cluster, id, timeout);
    const before = await producer.#ask(async (link) => {
      const standing = await producer.#standing(link);
      // A new epoch erases the last outcome, so it waits until every partition could be told.
      if (standing) await openTransactions(cluster, topics, standing);
      const { errorCode, producerId, producerEpoch } = await link.send(initApi, id, timeout, -1n, -1);
      producer.#check(errorCode);
      producer.#identity = { producerId, producerEpoch };
      return standing;
    });
    const open = await openTransactions(cluster, topics, producer.#identity);
    if (open.length > 0) await producer.#settle(topics, wasCommitted(open, before, producer.#identity));
    return producer;
  }

  private constructor(cluster: Cluster, transactionalId: string, timeout: number) {
    this.#cluster = cluster;
    this.#transactionalId = transactionalId;
    this.#timeout = timeout;
  }

  /** Writes these batches, each partition's once, in one transaction. On return every partition has its commit. */
  async transact(loads: readonly Load[]): Promise<void> {
    const began = performance.now();
    try {
      await this.#enlist(loads);
      for (const load of loads) this.#stamp(load);
      await produce(this.#cluster, this.#transactionalId, loads);
      await this.#end(true);
    } catch (error) {
      if ((error as OnceflowError).code !== FENCED || performance.now() - began < this.#timeout) throw error;
      const what = `A Kafka transaction took longer than its timeout of ${this.#timeout / 1000} s, and is written again.`;
      throw new OnceflowError("passing", FENCED, `${what} If that goes on, raise \`transactionTimeout\`.`);
    }
    await this.#completion();
    await this.#settle([...new Set(loads.map(({ topic }) => topic.name))], true);
  }

  /** Brings an outcome to the partitions that missed it, by an empty transaction with that outcome. */
  #settle(topics: readonly string[], commit: boolean): Promise<void> {
    const find = () => openTransactions(this.#cluster, topics, this.#identity);
    return this.#cluster.settled(SETTLE_MS, async () => {
      const open = await find();
      if (open.length === 0) return;
      await this.#enlist(open);
      await this.#end(commit);
      await this.#completion();
      if ((await find()).length > 0)
        throw new Unsettled("Kafka cannot end a transaction in all its partitions just now.");
    });
  }

  #end(commit: boolean): Promise<void> {
    const { producerId, producerEpoch } = this.#identity;
    return this.#ask(async (link) => {
      this.#check((await link.send(endApi, this.#transactionalId, producerId, producerEpoch, commit)).errorCode);
    });
  }

  #enlist(loads: readonly Omit<Load, "batches">[]): Promise<void> {
    const topics = groupBy(loads, ({ topic }) => topic.name).map((own) => ({
      name: own[0].topic.name,
      partitions: own.map(({ partition }) => partition),
    }));
    const transaction = { transactionalId: this.#transactionalId, ...this.#identity, verifyOnly: false, topics };
    return this.#ask(async (link) => {
      const { resultsByTransaction } = await link.send(enlistApi, [transaction]);
      const faults = resultsByTransaction[0].topicResults.flatMap(({ name, resultsByPartition }) =>
        resultsByPartition.flatMap(({ partitionErrorCode: code }) => (code === 0 ? [] : { name, code })),
      );
      // One partition's fault has all the others answer that they were not tried.
      const fault = faults.find(({ code }) => errorName(code) !== "OPERATION_NOT_ATTEMPTED") ?? faults[0];
      if (!fault) return;
      if (errorName(fault.code).includes("TOPIC")) throw producerRefusal(fault.code, `topic "${fault.name}"`);
      this.#check(fault.code);
    });
  }

  /** The checksum covers the producer and the sequence, so whoever built the batches could not add it. */
  #stamp({ topic, partition, batches }: Load): void {
    const key = partitionText(topic.name, partition);
    let sequence = this.#sequences.get(key) ?? 0;
    for (const batch of batches) {
      batch.writeBigInt64BE(this.#identity.producerId, HEADER.producer);
      batch.writeInt16BE(this.#identity.producerEpoch, HEADER.producerEpoch);
      batch.writeInt32BE(sequence, HEADER.sequence);
      batch.writeUInt32BE(crc32c(batch.subarray(HEADER.attributes)), HEADER.crc);
      sequence = (sequence + batch.readInt32BE(HEADER.count)) % SEQUENCES;
    }
    this.#sequences.set(key, sequence);
  }

  /** EndTxn is answered once the outcome is certain, which is before the partitions know of it. */
  async #completion(): Promise<void> {
    const deadline = performance.now() + SETTLE_MS;
    for (let pause = 1; performance.now() < deadline; pause = Math.min(1.5 * pause, LONGEST_POLL_MS)) {
      await this.#cluster.pause(pause);
      const standing = await this.#ask((link) => this.#standing(link));
      if (!standing?.transactionState.startsWith("Prepare")) return;
    }
    throw new Unsettled("Kafka has ended a transaction, and cannot reach all its partitions just now.");
  }

  async #standing(link: Link): Promise<Standing | undefined> {
    const [standing] = (await link.send(transactionsApi, [this.#transactionalId])).transactionStates;
    if (errorName(standing.errorCode) === "TRANSACTIONAL_ID_NOT_FOUND") return undefined;
    this.#check(standing.errorCode);
    return standing;
  }

  /** Asks again only after an answer, so that no request is ever under way twice. */
  #ask<Result>(request: (link: Link) => Promise<Result>): Promise<Result> {
    return this.#cluster.settled(SETTLE_MS, async () => {
      const coordinator = this.#coordinator ?? (await this.#find());
      this.#coordinator = undefined;
      const result = await request(this.#cluster.link(coordinator));
      this.#coordinator = coordinator;
      return result;
    });
  }

  async #find(): Promise<Address> {
    const { coordinators } = await this.#cluster.ask((link) =>
      link.send(findCoordinatorApi, TRANSACTION_KEY, [this.#transactionalId]),
    );
    this.#check(coordinators[0].errorCode);
    return coordinators[0];
  }

  #check(code: number): void {
    if (errorName(code) === "INVALID_TRANSACTION_TIMEOUT") {
      const what = `Kafka allows no transaction of ${this.#timeout} ms.`;
      const message = `${what} Lower \`transactionTimeout\` to the broker's transaction.max.timeout.ms.`;
      throw new OnceflowError("usage", "KAFKA_BAD_OPTION", message);
    }
    if (code !== 0) throw producerRefusal(code, `transactional id "${this.#transactionalId}"`);
  }
}
