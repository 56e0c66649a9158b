import { OnceflowError } from "../../data/errors.ts";
import type { Cluster } from "./cluster.ts";
import { errorName, refusal } from "./faults.ts";
import { findCoordinatorApi, offsetCommitApi } from "./library.ts";
import type { Address } from "./options.ts";

export interface GroupOffset {
  readonly index: number;
  readonly offset: number;
  readonly epoch: number;
}

const GROUP_KEY = 0;
const NO_GENERATION = -1;
/** A new cluster makes its offsets topic at the first commit, which takes a moment. */
const SETTLE_MS = 3000;

/** A consumer group that is used only to hold offsets: nobody joins it. */
export class Group {
  readonly #cluster: Cluster;
  readonly #name: string;
  #coordinator: Address | undefined;

  constructor(cluster: Cluster, name: string) {
    this.#cluster = cluster;
    this.#name = name;
  }

  commit(topic: string, offsets: readonly GroupOffset[]): Promise<void> {
    const partitions = offsets.map(({ index, offset, epoch }) => ({
      partitionIndex: index,
      committedOffset: BigInt(offset),
      committedLeaderEpoch: epoch,
      committedMetadata: "",
    }));
    return this.#cluster.settled(SETTLE_MS, async () => {
      const coordinator = this.#coordinator ?? (await this.#find());
      // Kept only after a success, so that any failure leads to a new search.
      this.#coordinator = undefined;
      const { topics } = await this.#cluster
        .link(coordinator)
        .send(offsetCommitApi, this.#name, NO_GENERATION, "", null, [{ name: topic, partitions }]);
      for (const { errorCode } of topics[0].partitions) this.#check(errorCode);
      this.#coordinator = coordinator;
    });
  }

  async #find(): Promise<Address> {
    const found = await this.#cluster.ask((link) => link.send(findCoordinatorApi, GROUP_KEY, [this.#name]));
    this.#check(found.coordinators[0].errorCode);
    return found.coordinators[0];
  }

  #check(code: number): void {
    if (errorName(code) === "UNKNOWN_MEMBER_ID") {
      const message = `Other consumers are members of the Kafka group "${this.#name}". Choose another \`group\`.`;
      throw new OnceflowError("fatal", "KAFKA_GROUP_IN_USE", message);
    }
    if (code !== 0) throw refusal(code, `group "${this.#name}"`);
  }
}
