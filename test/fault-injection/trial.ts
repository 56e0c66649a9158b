import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import type { Dice } from "../../src/testing/chaos/dice.ts";
import type { KafkaServer } from "../../src/testing/services/kafka.ts";
import type { PostgresServer } from "../../src/testing/services/postgres.ts";
import { type CliProcess, startCli } from "../support/cli.ts";
import type { Database, Row } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import type { Feed } from "./feed.ts";
import type { OffsetWatch } from "./offset-watch.ts";

export interface Stage {
  readonly kafka: KafkaServer;
  readonly postgres: PostgresServer;
  readonly db: Database;
  readonly feed: Feed;
  readonly watch: OffsetWatch;
  readonly args: readonly string[];
  readonly env: Record<string, string>;
  readonly dice: Dice;
}

const ORDERS_PER_LIFE = 7500;

const isStart = (line: Row) => line.event === "started";
const isWork = (line: Row) => line.event === "checkpoint" && line.added.rows > 0;

/** The faults. Each begins and ends with no loader running, and fails unless it struck one that had work to do. */
export class Trial {
  readonly #stage: Stage;
  readonly #cwd = scratchFolder();

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  start(...more: string[]): CliProcess {
    const { args, env, feed } = this.#stage;
    feed.quota = feed.orders + ORDERS_PER_LIFE;
    // Checkpoints follow each other closely, so that a kill is likely to meet one.
    return startCli([...args, "--checkpoint-every", "40ms", ...more], { cwd: this.#cwd, env });
  }

  /** Kills a loader at a seeded time. True if it had begun to read, and left orders unloaded. */
  async kill(): Promise<boolean> {
    const { dice, feed, db } = this.#stage;
    const [moment, delay] = [dice.below(8), dice.below(250)];
    const loader = this.start();
    if (moment === 0) await sleep(delay);
    else await loader.logged(moment < 4 ? isStart : isWork);
    await sleep(delay);
    const produced = feed.orders;
    await this.#end(loader);
    return loader.logs.some(isStart) && (await db.count("orders")) < produced;
  }

  async deleteState(): Promise<void> {
    await this.#end(await this.#working());
    const folder = join(this.#cwd, ".onceflow");
    expect(readdirSync(folder)).not.toEqual([]);
    rmSync(folder, { recursive: true });
    const loader = await this.#working();
    expect(loader.logs.find(isStart)).toMatchObject({ state: "rebuilt", epoch: expect.any(Number) });
    await this.#end(loader);
  }

  async crashPostgres(): Promise<void> {
    const { postgres, watch } = this.#stage;
    const loader = await this.#working();
    await watch.stop();
    await this.#freezeMidWrite(loader);
    const stopping = postgres.stop("immediate");
    loader.child.kill("SIGCONT");
    await stopping;
    await loader.logged((line) => line.event === "recovering");
    await postgres.start();
    expect(postgres.log()).toContain("automatic recovery in progress");
    await watch.check("all");
    watch.start();
    await this.#catchesUp(loader);
  }

  async restartBroker(): Promise<void> {
    const { kafka, feed, watch, db } = this.#stage;
    const loader = await this.#working();
    // The producer rests meanwhile, lest its own retries repeat a batch. A loader held still falls behind it.
    await Promise.all([feed.stop(), watch.stop()]);
    loader.child.kill("SIGSTOP");
    for (let bursts = 0; bursts < 10; bursts++) await feed.send(1000);
    await kafka.kill();
    loader.child.kill("SIGCONT");
    await loader.logged((line) => line.event === "recovering");
    expect(await db.count("orders")).toBeLessThan(feed.orders);
    await kafka.start();
    await until("the group's coordinator", () => watch.check("all").catch(() => undefined));
    await this.#catchesUp(loader);
    feed.start();
    watch.start();
  }

  async wakeFrozenCopy(): Promise<void> {
    const frozen = await this.#working();
    await this.#freezeMidWrite(frozen);
    const successor = await this.#working();
    frozen.child.kill("SIGCONT");
    const { code, stderr } = await frozen.ended;
    expect(code, stderr).toBe(4);
    await this.#catchesUp(successor);
  }

  async #working(): Promise<CliProcess> {
    const loader = this.start();
    await loader.logged(isWork);
    return loader;
  }

  /** A loader that ended by itself has failed. */
  async #end(loader: CliProcess): Promise<void> {
    const { signal, stderr } = await loader.stop("SIGKILL");
    expect(signal, stderr).toBe("SIGKILL");
    await this.#stage.watch.check().catch((error) => {
      if (!error.retriable) throw error;
    });
  }

  /** The same process must load all that has been produced so far. */
  async #catchesUp(loader: CliProcess): Promise<void> {
    const { feed, db } = this.#stage;
    const produced = feed.orders;
    const isOver = () => loader.child.exitCode !== null;
    await until("the loader to catch up", async () => isOver() || (await db.count("orders")) >= produced);
    await this.#end(loader);
  }

  /** Leaves the loader stopped inside a transaction that has written. */
  async #freezeMidWrite(loader: CliProcess): Promise<void> {
    const { db, dice } = this.#stage;
    const writing = `SELECT FROM pg_stat_activity
      WHERE datname = current_database() AND backend_type = 'client backend' AND backend_xid IS NOT NULL`;
    await sleep(dice.below(100));
    await until("a transaction to freeze", async () => {
      loader.child.kill("SIGSTOP");
      await sleep(50);
      if ((await db.query(writing)).length > 0) return true;
      loader.child.kill("SIGCONT");
    });
  }
}
