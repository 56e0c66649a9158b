import type { ScratchKafka } from "./kafka.ts";
import type { ScratchPostgres } from "./postgres.ts";

export interface ChaosServersOptions {
  /** How many brokers to start, or the addresses of a Kafka that is not to be disturbed. Default: 1. */
  readonly brokers?: 1 | 3 | readonly string[];
}

/** The scratch servers of one or more runs. Each starts when it is first needed, and ends with this process at the latest. */
export class ChaosServers {
  readonly #brokers: NonNullable<ChaosServersOptions["brokers"]>;
  #kafka: Promise<ScratchKafka> | undefined;
  #postgres: Promise<ScratchPostgres> | undefined;

  constructor({ brokers = 1 }: ChaosServersOptions = {}) {
    this.#brokers = brokers;
  }

  kafka(): Promise<ScratchKafka> {
    this.#kafka ??= import("./kafka.ts").then(({ ScratchKafka }) => ScratchKafka.start(this.#brokers));
    return this.#kafka;
  }

  postgres(): Promise<ScratchPostgres> {
    this.#postgres ??= import("./postgres.ts").then(({ ScratchPostgres }) => ScratchPostgres.start());
    return this.#postgres;
  }

  /** Starts what is down, and lets all links flow. */
  async heal(): Promise<void> {
    await Promise.all([this.#kafka, this.#postgres].map(async (server) => (await server)?.heal()));
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#kafka, this.#postgres].map(async (server) => (await server)?.close()));
  }
}
