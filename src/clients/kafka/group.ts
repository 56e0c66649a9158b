import { OnceflowError } from "../../data/errors.ts";
import type { Cluster, TopicInfo } from "./cluster.ts";
import { errorName, type Operation, refusal } from "./faults.ts";
import {
  apiVersionsApi,
  classicGroupsApi,
  consumerGroupsApi,
  findCoordinatorApi,
  offsetCommitApi,
  offsetFetchApi,
} from "./library.ts";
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

export async function findCoordinator(cluster: Cluster, group: string, operation?: Operation): Promise<Address> {
  const { coordinators } = await cluster.ask((link) => link.send(findCoordinatorApi, GROUP_KEY, [group]));
  if (coordinators[0].errorCode !== 0) throw refusal(coordinators[0].errorCode, `group "${group}"`, operation);
  return coordinators[0];
}

/** A consumer group that is used only to hold offsets: nobody joins it. */
export class Group {
  readonly #cluster: Cluster;
  readonly #name: string;
  readonly #operation: "Read" | "Describe";
  #coordinator: Address | undefined;

  /** `operation` is the ACL that its use needs: Read to commit, and Describe only to look. */
  constructor(cluster: Cluster, name: string, operation: "Read" | "Describe" = "Read") {
    this.#operation = operation;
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

  /** Such as `Stable`, or `Empty` with no members. Undefined if there is no such group. */
  async state(): Promise<string | undefined> {
    const link = this.#cluster.link(await this.#find());
    const [classic] = (await link.send(classicGroupsApi, [this.#name], false)).groups;
    this.#check(classic.errorCode);
    if (classic.groupState !== "Dead") return classic.groupState;
    // That is also the answer for a live group of the consumer protocol that came with Kafka 4.
    const { apiKeys } = await link.send(apiVersionsApi, "", "");
    if (!apiKeys.some(({ apiKey }) => apiKey === consumerGroupsApi.key)) return undefined;
    const [group] = (await link.send(consumerGroupsApi, [this.#name], false)).groups;
    if (["GROUP_ID_NOT_FOUND", "UNSUPPORTED_VERSION"].includes(errorName(group.errorCode))) return undefined;
    this.#check(group.errorCode);
    return group.groupState;
  }

  /** By partition index. Offsets that an open transaction may still move are a passing error. */
  async committed({ name, partitions }: TopicInfo): Promise<Map<number, GroupOffset>> {
    const topics = [{ name, partitionIndexes: partitions.map(({ index }) => index) }];
    const link = this.#cluster.link(await this.#find());
    const [group] = (
      await link.send(offsetFetchApi, [{ groupId: this.#name, memberEpoch: NO_GENERATION, topics }], true)
    ).groups;
    this.#check(group.errorCode);
    const offsets = new Map<number, GroupOffset>();
    for (const found of group.topics.flatMap((topic) => topic.partitions)) {
      const { partitionIndex: index, committedOffset, committedLeaderEpoch: epoch } = found;
      this.#check(found.errorCode);
      if (committedOffset >= 0n) offsets.set(index, { index, offset: Number(committedOffset), epoch });
    }
    return offsets;
  }

  #find(): Promise<Address> {
    return findCoordinator(this.#cluster, this.#name, this.#operation);
  }

  #check(code: number): void {
    if (errorName(code) === "UNKNOWN_MEMBER_ID") {
      const message = `Other consumers are members of the Kafka group "${this.#name}". Choose another \`group\`.`;
      throw new OnceflowError("fatal", "KAFKA_GROUP_IN_USE", message);
    }
    if (code !== 0) throw refusal(code, `group "${this.#name}"`, this.#operation);
  }
}
