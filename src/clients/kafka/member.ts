import { badOption } from "../../data/errors.ts";
import { SETTLE_MS } from "./admin.ts";
import type { Cluster } from "./cluster.ts";
import { errorName, refusal } from "./faults.ts";
import { findCoordinator } from "./group.ts";
import { classicGroupsApi, heartbeatApi, joinApi, leaveApi, syncApi } from "./library.ts";
import type { Link } from "./link.ts";
import type { Address } from "./options.ts";

/**
 * - `steady`: what was dealt last still holds.
 * - `dealing`: the coordinator waits for all members to join again.
 * - `expelled`: it has given this member up, and others may have its part.
 */
export type Standing = "steady" | "dealing" | "expelled";

/** Given each member's offer by its id, says what each gets. */
export type Dealer = (offers: ReadonlyMap<string, Buffer>) => ReadonlyMap<string, Buffer>;

const PROTOCOL_TYPE = "onceflow";
const PROTOCOL = "shards";
const NO_GENERATION = -1;

/** One member of a group of Kafka's classic protocol, in which a member that the coordinator picks does the dealing. */
export class Member {
  readonly #cluster: Cluster;
  readonly #group: string;
  readonly #sessionTimeout: number;
  #coordinator: Address | undefined;
  #id = "";
  #generation = NO_GENERATION;

  constructor(cluster: Cluster, group: string, sessionTimeout: number) {
    this.#cluster = cluster;
    this.#group = group;
    this.#sessionTimeout = sessionTimeout;
  }

  /** Takes part in one round, which lasts until all members have joined or timed out. Gives its part, if the round held. */
  join(offer: Buffer, deal: Dealer): Promise<Buffer | Exclude<Standing, "steady">> {
    const timeout = this.#sessionTimeout;
    return this.#ask("join", async (link) => {
      const protocols = [{ name: PROTOCOL, metadata: offer }];
      const joined = await link.send(joinApi, this.#group, timeout, timeout, this.#id, null, PROTOCOL_TYPE, protocols);
      if (errorName(joined.errorCode) === "MEMBER_ID_REQUIRED") {
        this.#id = joined.memberId;
        return "dealing";
      }
      const standing = this.#standing(joined.errorCode);
      if (standing !== "steady") return standing;
      this.#id = joined.memberId;
      this.#generation = joined.generationId;
      const offers = new Map(joined.members.map(({ memberId, metadata }) => [memberId, metadata]));
      const dealt = joined.leader === this.#id ? [...deal(offers)] : [];
      const parts = dealt.map(([memberId, assignment]) => ({ memberId, assignment }));
      const synced = await link.send(
        syncApi,
        this.#group,
        this.#generation,
        this.#id,
        null,
        PROTOCOL_TYPE,
        PROTOCOL,
        parts,
      );
      const after = this.#standing(synced.errorCode);
      return after === "steady" ? synced.assignment : after;
    });
  }

  heartbeat(): Promise<Standing> {
    return this.#ask("control", async (link) =>
      this.#standing((await link.send(heartbeatApi, this.#group, this.#generation, this.#id, null)).errorCode),
    );
  }

  /** Has its part dealt to the others now, and not when its session has run out. It may join again. */
  async leave(): Promise<void> {
    const memberId = this.#id;
    this.#id = "";
    if (memberId) await this.#ask("control", (link) => link.send(leaveApi, this.#group, [{ memberId }]));
  }

  async #ask<Answer>(lane: "control" | "join", request: (link: Link) => Promise<Answer>): Promise<Answer> {
    try {
      // A new cluster makes its topic of groups when it is first asked, which takes a moment.
      this.#coordinator ??= await this.#cluster.settled(SETTLE_MS, () => findCoordinator(this.#cluster, this.#group));
      return await request(this.#cluster.link(this.#coordinator, lane, lane === "join" ? this.#sessionTimeout : 0));
    } catch (error) {
      this.#coordinator = undefined;
      throw error;
    }
  }

  #standing(code: number): Standing {
    if (code === 0) return "steady";
    const name = errorName(code);
    if (name === "REBALANCE_IN_PROGRESS" || name === "ILLEGAL_GENERATION") return "dealing";
    if (name === "UNKNOWN_MEMBER_ID") {
      this.#id = "";
      return "expelled";
    }
    if (name !== "INVALID_SESSION_TIMEOUT") throw refusal(code, `group "${this.#group}"`);
    const limits = "group.min.session.timeout.ms and group.max.session.timeout.ms, by default 6 s and 30 min";
    const message = `Kafka refuses a session timeout of ${this.#sessionTimeout} ms. It must lie between the broker's ${limits}.`;
    throw badOption(message);
  }
}

/** The offer and the part of each member of a group. Both are empty while it is dealing. */
export async function describeMembers(cluster: Cluster, group: string): Promise<{ offer: Buffer; part: Buffer }[]> {
  return cluster.settled(SETTLE_MS, async () => {
    const link = cluster.link(await findCoordinator(cluster, group, "Describe"));
    const [{ errorCode, members }] = (await link.send(classicGroupsApi, [group], false)).groups;
    if (errorCode !== 0) throw refusal(errorCode, `group "${group}"`, "Describe");
    return members.map((member) => ({ offer: member.memberMetadata, part: member.memberAssignment }));
  });
}
