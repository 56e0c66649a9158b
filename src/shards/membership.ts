import { hostname } from "node:os";
import { Cluster } from "../clients/kafka/cluster.ts";
import { type Dealer, describeMembers, Member } from "../clients/kafka/member.ts";
import { classify, type OnceflowError } from "../data/errors.ts";
import { abortable, atMost, sleep, systemClock } from "../runtime/clock.ts";
import { deal } from "./deal.ts";
import type { Hand } from "./hand.ts";
import type { Site } from "./site.ts";
import { groupOf } from "./topics.ts";
import type { Watch } from "./watch.ts";

/** In milliseconds. A member learns of a new round only from a heartbeat, so this adds to every takeover. */
const HEARTBEAT_EVERY = 200;
const LEAVE_PATIENCE = 2000;

/** What a member tells the others. */
interface Offer {
  readonly process: string;
  readonly held: readonly number[];
}

const packed = (value: Offer | readonly number[]) => Buffer.from(JSON.stringify(value));
const unpacked = <Value>(bytes: Buffer): Value | undefined =>
  bytes.length > 0 ? JSON.parse(String(bytes)) : undefined;

function dealer(count: number): Dealer {
  return (offers) => {
    const hands = [...offers].map(([member, offer]) => ({ member, held: unpacked<Offer>(offer)?.held ?? [] }));
    return new Map([...deal(count, hands)].map(([member, shards]) => [member, packed(shards)]));
  };
}

/** A process in the group. While shards are being dealt, Kafka tells neither its name nor its shards. */
export interface Holder {
  readonly process: string | undefined;
  readonly shards: readonly number[];
}

export async function holdersOf({ cluster, name, layout }: Site): Promise<Holder[]> {
  const members = await describeMembers(cluster, groupOf(name, layout));
  return members.map(({ offer, part }) => ({
    process: unpacked<Offer>(offer)?.process,
    shards: unpacked<number[]>(part) ?? [],
  }));
}

export interface MembershipOptions {
  readonly site: Site;
  readonly hand: Hand;
  readonly watch: Watch;
  readonly sessionTimeout: number;
  notice(code: string, message: string): void;
  changed(): void;
}

/**
 * Keeps a process in its pipeline's group, and its hand to what it is dealt. The group only says who should run a
 * shard: the ledger fences whoever else does. So shards go on while Kafka's coordinator is silent or dealing.
 */
export class Membership {
  readonly #options: MembershipOptions;
  /** Its own, so that no other request delays a heartbeat. */
  readonly #cluster: Cluster;
  readonly #member: Member;
  /** Undefined while it is no member. */
  #dealt: readonly number[] | undefined;
  #offered: readonly number[] = [];
  #mustJoin = true;
  #retiring = false;

  constructor(options: MembershipOptions) {
    const { site, sessionTimeout } = options;
    this.#options = options;
    this.#cluster = new Cluster(site.home);
    this.#member = new Member(this.#cluster, groupOf(site.name, site.layout), sessionTimeout);
  }

  get joined(): boolean {
    return this.#dealt !== undefined;
  }

  /** Goes on until the signal is aborted, or gives the error that keeps it from being a member. */
  async run(signal: AbortSignal): Promise<OnceflowError | undefined> {
    const { watch, sessionTimeout, notice } = this.#options;
    for (let failing = false; !signal.aborted; ) {
      try {
        if (watch.silence > sessionTimeout) await this.#withdraw(signal);
        await abortable(signal, this.#mustJoin ? this.#join() : this.#beat());
        failing = false;
        if (this.#mustJoin) continue;
      } catch (thrown) {
        if (signal.aborted) break;
        const error = classify(thrown);
        if (error.kind !== "passing") return error;
        if (!failing) notice("GROUP_UNREACHABLE", `Other processes may take this one's shards. ${error.message}`);
        failing = true;
      }
      await sleep(systemClock, HEARTBEAT_EVERY, signal);
    }
    return undefined;
  }

  /** Takes the last checkpoints while it is still a member, so that nobody claims a shard before that. */
  retire(): Promise<void> {
    this.#retiring = true;
    return this.#options.hand.keep([], this.#options.sessionTimeout);
  }

  async close(): Promise<void> {
    await atMost(systemClock, LEAVE_PATIENCE, this.#member.leave());
    this.#cluster.close();
  }

  async #join(): Promise<void> {
    const { site, hand, sessionTimeout, changed } = this.#options;
    this.#offered = [...new Set([...hand.held, ...(this.#dealt ?? [])])];
    const offer = packed({ process: `${hostname()}:${process.pid}`, held: this.#offered });
    const part = await this.#member.join(offer, dealer(site.count));
    if (part === "expelled") return this.#lose();
    if (part === "dealing") return;
    this.#mustJoin = false;
    this.#dealt = unpacked<number[]>(part) ?? [];
    void hand.keep(this.#dealt, sessionTimeout);
    if (!this.#retiring) hand.take(this.#dealt);
    changed();
  }

  async #beat(): Promise<void> {
    const { hand } = this.#options;
    const dealt = this.#dealt ?? [];
    const standing = await this.#member.heartbeat();
    if (standing === "expelled") return this.#lose();
    const handedOver =
      this.#offered.some((shard) => !dealt.includes(shard)) && hand.held.every((shard) => dealt.includes(shard));
    this.#mustJoin = standing === "dealing" || handedOver;
    if (standing === "steady" && !this.#retiring) hand.take(dealt);
  }

  /** Others may have its shards by now, so a last checkpoint would be refused. */
  async #lose(): Promise<void> {
    this.#dealt = undefined;
    this.#mustJoin = true;
    await this.#options.hand.keep([], 0);
    this.#options.changed();
  }

  /** Heartbeats alone would let a process that cannot commit keep its shards for ever. */
  async #withdraw(signal: AbortSignal): Promise<void> {
    const { watch, notice } = this.#options;
    notice(
      "LEAD_UNREACHABLE",
      "The ledger's database does not answer, so this process leaves its shards to others until it does.",
    );
    await Promise.all([this.#lose(), atMost(systemClock, LEAVE_PATIENCE, this.#member.leave())]);
    await watch.next(signal);
  }
}
