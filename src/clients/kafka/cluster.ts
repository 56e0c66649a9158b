import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { OnceflowError } from "../../data/errors.ts";
import { errorName, type Operation, refusal, Unsettled } from "./faults.ts";
import { FETCH } from "./fetch.ts";
import { apiVersionsApi, metadataApi, saslHandshakeApi } from "./library.ts";
import { Link } from "./link.ts";
import { type Address, addressText, type KafkaConnection, seedsOf } from "./options.ts";
import { saslNeeded } from "./sasl.ts";
import { type Security, securityOf } from "./security.ts";

export interface PartitionInfo {
  readonly index: number;
  /** Undefined while it has none. */
  readonly leader: Address | undefined;
  readonly leaderEpoch: number;
}

export interface TopicInfo {
  readonly name: string;
  readonly id: string;
  /** By index. */
  readonly partitions: readonly PartitionInfo[];
}

/** A broker answers one connection's requests in order, so those that wait have connections of their own. */
type Lane = "control" | "fetch" | "join";

const RETRY_MS = 100;

const isPassing = (error: unknown) => error instanceof OnceflowError && error.kind === "passing";

/** The connections to one cluster. They open when first used and open again after a failure. */
export class Cluster {
  readonly #security: Security;
  readonly #seeds: readonly Address[];
  readonly #links = new Map<string, Link>();
  readonly #closing = new AbortController();
  #brokers: readonly Address[] = [];
  /** The broker that last answered for the cluster. */
  #contact: Address | undefined;

  constructor(connection: KafkaConnection) {
    this.#seeds = seedsOf(connection);
    this.#security = securityOf(connection);
    setMaxListeners(0, this.#closing.signal);
  }

  /** `wait` is how long, in milliseconds, a broker may hold the lane's requests. */
  link(address: Address, lane: Lane = "control", wait = 0): Link {
    this.#closing.signal.throwIfAborted();
    const key = `${lane} ${addressText(address)}`;
    let link = this.#links.get(key);
    if (!link?.usable()) {
      link = new Link(address, this.#security, this.#closing.signal, wait);
      this.#links.set(key, link);
    }
    return link;
  }

  /** Puts a request that any broker can answer to one after another, until one does. */
  async ask<Result>(request: (link: Link) => Promise<Result>): Promise<Result> {
    const first = this.#contact ?? (await this.#quickestSeed());
    const known = new Map([first, ...this.#seeds, ...this.#brokers].map((broker) => [addressText(broker), broker]));
    let failure: unknown;
    for (const address of known.values()) {
      try {
        const result = await request(this.link(address));
        this.#contact = address;
        return result;
      } catch (error) {
        if (!isPassing(error)) throw error;
        if (!this.#contact && !this.#security.sasl) await this.#checkNoSasl(address);
        failure ??= error;
      }
    }
    throw failure;
  }

  /** The cluster's id, and how many of its brokers are up. */
  async describe(): Promise<{ readonly id: string; readonly brokers: number }> {
    const { clusterId, brokers } = await this.ask((link) => link.send(metadataApi, [], false, false));
    return { id: clusterId ?? "", brokers: brokers.length };
  }

  /** Never creates the topic. Undefined if there is none of that name. `operation` is what its user needs there. */
  async topic(name: string, operation: Operation = "Read"): Promise<TopicInfo | undefined> {
    const { brokers, topics } = await this.ask((link) => link.send(metadataApi, [name], false, false));
    const [topic] = topics;
    this.#brokers = brokers;
    if (errorName(topic.errorCode) === "UNKNOWN_TOPIC_OR_PARTITION") return undefined;
    if (topic.errorCode !== 0) throw refusal(topic.errorCode, `topic "${name}"`, operation);
    const partitions = topic.partitions.map(({ partitionIndex, leaderId, leaderEpoch }) => ({
      index: partitionIndex,
      leader: brokers.find((broker) => broker.nodeId === leaderId),
      leaderEpoch,
    }));
    return { name, id: topic.topicId, partitions: partitions.sort((a, b) => a.index - b.index) };
  }

  /** The topics that this user may see. */
  async topicNames(): Promise<string[]> {
    const { topics } = await this.ask((link) => link.send(metadataApi, null, false, false));
    return topics.flatMap((topic) => (topic.name && !topic.isInternal ? [topic.name] : []));
  }

  /** Tries again while the answer is `Unsettled`, for about this long. */
  async settled<Result>(ms: number, attempt: () => Promise<Result>): Promise<Result> {
    const deadline = performance.now() + ms;
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof Unsettled) || performance.now() >= deadline) throw error;
        await this.pause(RETRY_MS);
      }
    }
  }

  /** Waits, and rejects if the cluster is closed meanwhile. */
  async pause(ms: number): Promise<void> {
    const { signal } = this.#closing;
    await sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted());
  }

  /** Every pending and later call rejects. */
  close(): void {
    this.#closing.abort(new OnceflowError("passing", "KAFKA_CLOSED", "The connections to Kafka were closed."));
  }

  /** All are tried at once, so that one that is silent delays nothing. */
  #quickestSeed(): Promise<Address> {
    return Promise.any(this.#seeds.map((seed) => this.#greet(seed))).catch(({ errors }: AggregateError) => {
      throw errors.find((error) => !isPassing(error)) ?? errors[0];
    });
  }

  /** A broker hangs up with no reason on a request that is too new for it, so its versions are asked for first. */
  async #greet(address: Address): Promise<Address> {
    const { apiKeys } = await this.link(address).send(apiVersionsApi, "", "");
    for (const { key, version } of [FETCH, metadataApi]) {
      if (apiKeys.some((api) => api.apiKey === key && api.minVersion <= version && version <= api.maxVersion)) continue;
      const message = `Kafka at ${addressText(address)} cannot fetch by topic id. Onceflow needs Kafka 3.1 or later.`;
      throw new OnceflowError("fatal", "KAFKA_UNSUPPORTED", message);
    }
    return address;
  }

  /** It also hangs up on a client that has not logged in. A handshake shows whether that was the reason. */
  async #checkNoSasl(address: Address): Promise<void> {
    const answer = await this.link(address)
      .send(saslHandshakeApi, "")
      .catch(() => undefined);
    if (answer && errorName(answer.errorCode) === "UNSUPPORTED_SASL_MECHANISM") {
      throw saslNeeded(addressText(address), answer.mechanisms);
    }
  }
}
