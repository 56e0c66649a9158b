import { setTimeout as sleep } from "node:timers/promises";
import type { Admin } from "kafkajs";
import type { Database } from "../support/database.ts";
import type { Feed } from "./feed.ts";

/** Checks that every record below the group's committed offsets is in the table. */
export class OffsetWatch {
  readonly violations: string[] = [];
  /** How many checks met offsets that had moved. */
  advances = 0;
  #checked: number[] = [];
  #watching: { readonly stop: AbortController; readonly stopped: Promise<void> } | undefined;
  readonly #admin: Admin;
  readonly #topic: string;
  readonly #db: Database;
  readonly #feed: Feed;

  /** The group is named as the topic is. */
  constructor(admin: Admin, topic: string, db: Database, feed: Feed) {
    this.#admin = admin;
    this.#topic = topic;
    this.#db = db;
    this.#feed = feed;
  }

  /** Offsets are read first: the table only grows, so the other order would raise false alarms. */
  async check(which: "new" | "all" = "new"): Promise<number[]> {
    const [{ partitions }] = await this.#admin.fetchOffsets({ groupId: this.#topic, topics: [this.#topic] });
    const offsets = partitions
      .sort((a, b) => a.partition - b.partition)
      .map(({ offset }) => Math.max(0, Number(offset)));
    const { log } = this.#feed;
    if (offsets.some((offset, p) => offset > log[p].length))
      this.violations.push(`${offsets} lie past the topic's end`);
    const from = which === "all" ? [] : this.#checked;
    const ids = new Set(offsets.flatMap((offset, p) => log[p].slice(from[p] ?? 0, offset)));
    if (ids.size > 0) {
      const sql = "SELECT count(DISTINCT id)::int AS found FROM orders WHERE id = ANY($1::bigint[])";
      const [{ found }] = await this.#db.query(sql, [`{${[...ids]}}`]);
      if (found !== ids.size) this.violations.push(`at ${offsets}, ${ids.size - found} orders were not in the table`);
      this.advances++;
    }
    this.#checked = offsets;
    return offsets;
  }

  start(): void {
    const stop = new AbortController();
    const watch = async () => {
      while (!stop.signal.aborted) await Promise.all([this.check(), sleep(400)]);
    };
    this.#watching = { stop, stopped: watch() };
  }

  async stop(): Promise<void> {
    this.#watching?.stop.abort();
    await this.#watching?.stopped;
  }
}
