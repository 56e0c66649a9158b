import { deepStrictEqual, ok, strictEqual } from "node:assert";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Dice } from "../../src/testing/dice.ts";
import { scratchDatabase } from "../support/database.ts";
import { scratchTopic } from "../support/kafka.ts";
import { uniqueName } from "../support/scratch.ts";
import { Fleet, type Loader, SHARDS } from "./fleet.ts";
import { deleteInternalTopics, dump, feed } from "./orders.ts";

const PARTITIONS = 8;

type Fault = (fleet: Fleet, victim: Loader, dice: Dice) => Promise<void>;

const others = ({ loaders }: Fleet, victim: Loader) => loaders.filter((loader) => loader !== victim);

/** The others must take over while it lasts. */
function cutOff(link: keyof Loader["links"]): Fault {
  return async (fleet, victim) => {
    victim.links[link].stall("all");
    await fleet.steady(others(fleet, victim));
    victim.links[link].resume();
  };
}

/** Each leaves three processes. */
export const FAULTS: Readonly<Record<string, Fault>> = {
  /** Its successor starts at once, on its state folder or, half the time, with that lost. */
  async kill(fleet, victim, dice) {
    await fleet.remove(victim, "SIGKILL");
    await fleet.add(dice.pick([victim.state, undefined]));
  },
  async freeze(fleet, victim) {
    victim.child.kill("SIGSTOP");
    await fleet.steady(others(fleet, victim));
    victim.child.kill("SIGCONT");
  },
  "cut from Kafka": cutOff("kafka"),
  "cut from PostgreSQL": cutOff("postgres"),
  async "remove and add"(fleet, victim) {
    const staying = others(fleet, victim).map((loader) => ({ loader, held: loader.held, from: loader.lines.length }));
    strictEqual(await fleet.remove(victim, "SIGTERM"), 0);
    await fleet.steady();
    await fleet.add();
    await fleet.steady();
    for (const { loader, held = [], from } of staying) {
      const kept = held.filter((shard) => loader.held?.includes(shard));
      const restarts = loader.lines
        .slice(from)
        .filter(({ event, shard }) => event === "started" && kept.includes(shard as number));
      ok(kept.length > 0 && restarts.length === 0, `A shard that did not move was stopped.\n${loader.tail}`);
    }
  },
};

export interface TrialReport {
  readonly faults: readonly string[];
  readonly records: number;
  readonly windows: number;
}

/**
 * Feeds three processes with six shards while they suffer every fault `rounds` times, in an order that the seed picks.
 * Throws unless all shards commit again after each, and the tables are then those of one process.
 */
export async function trial(seed: number, rounds: number, broker: string, server: string): Promise<TrialReport> {
  const dice = new Dice(seed);
  const topic = await scratchTopic({ partitions: PARTITIONS, brokers: [broker] });
  const [db, reference] = await Promise.all([scratchDatabase(server), scratchDatabase(server)]);
  const [name, folder] = [uniqueName(), mkdtempSync(join(tmpdir(), "onceflow-shards-"))];
  const fleet = new Fleet({ broker, topic: topic.name, url: db.url, name, folder });
  const feeding = await feed(topic);
  const faults: string[] = [];
  try {
    for (let i = 0; i < 3; i++) await fleet.add();
    await fleet.steady();
    for (let round = 0; round < rounds; round++) {
      for (let left = Object.keys(FAULTS); left.length > 0; left = left.filter((fault) => fault !== faults.at(-1))) {
        faults.push(dice.pick(left));
        await sleep(dice.below(500));
        await FAULTS[faults[faults.length - 1]](fleet, dice.pick(fleet.loaders), dice);
        await fleet.steady();
      }
    }
    const records = await feeding.stop();
    const stops = await Promise.all(fleet.loaders.map((loader) => fleet.remove(loader, "SIGTERM")));
    deepStrictEqual(stops, [0, 0, 0]);
    const finishing = [
      await fleet.command(["run", "--until-end", "--shards", `${SHARDS}`]),
      await fleet.command(["run", "--until-end"], { url: reference.url, name: `${name}-alone` }),
    ];
    for (const loader of finishing) strictEqual(await loader.ended, 0, loader.tail);
    for (const table of ["per_sku", "latest", "onceflow.dead_letters"])
      deepStrictEqual(await dump(db, table), await dump(reference, table));
    return { faults, records, windows: await db.count("per_sku") };
  } catch (error) {
    throw new Error(`Seed ${seed}, after ${faults.join(", ")}: ${(error as Error).message}`, { cause: error });
  } finally {
    await Promise.allSettled([feeding.stop(), fleet.close()]);
    await Promise.all([topic.delete(), db.drop(), reference.drop(), deleteInternalTopics(name, [broker])]);
    rmSync(folder, { recursive: true, force: true });
  }
}
