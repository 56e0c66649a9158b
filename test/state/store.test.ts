import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import type { KeyedState } from "../../src/state/keyed-state.ts";
import { groupOf } from "../../src/state/keys.ts";
import { type Delta, workerOf } from "../../src/state/state.ts";
import { StateStore } from "../../src/state/state-store.ts";
import { CLOSE, EXPIRE, type Lane, NONE } from "../../src/state/table.ts";
import { Words } from "../../src/state/words.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

/** Workers' states, and the deltas that storage would hold for them. */
class Cluster {
  stored: Delta[] = [];
  states: KeyedState[] = [];
  #stores: StateStore[] = [];
  readonly folder = scratchFolder();

  constructor() {
    releaseAfterTest(() => this.close());
  }

  async start(workers: number, memoryBytes = Infinity) {
    await this.close();
    this.#stores = Array.from(
      { length: workers },
      (_, i) => new StateStore({ spillFolder: join(this.folder, `${i}`), memoryBytes }),
    );
    this.states = this.#stores.map((store) => store.state("step"));
    for (const delta of this.stored) await this.states[workerOf(delta.group, workers)].restore(delta);
    return this;
  }

  /** Keys share a few groups, so that each table gets many. */
  find(id: number, groups = 5) {
    const key = new Words().push(id % groups);
    const state = this.states[workerOf(groupOf(key), this.states.length)];
    return { state, table: state.tableOf(key), key: key.push(id) };
  }

  async checkpoint() {
    const deltas = (await Promise.all(this.states.map((state) => state.snapshot()))).flat();
    const whole = new Set(deltas.filter((delta) => delta.full).map((delta) => delta.group));
    this.stored = [...this.stored.filter((delta) => !whole.has(delta.group)), ...deltas];
    return deltas;
  }

  async close() {
    await Promise.all(this.#stores.splice(0).map((store) => store.close()));
  }
}

const bytesOf = (deltas: Delta[]) => deltas.reduce((sum, delta) => sum + delta.bytes.length + 200, 0);
const wordsOf = (values: number[]) => values.reduce((words, value) => words.push(value), new Words());

async function fired(state: KeyedState, lane: Lane, time: number) {
  const all: [id: number, due: number][] = [];
  for (let done: unknown = false; done !== true; ) {
    done = await state.fire(lane, time, (table, entry) => {
      all.push([table.keyOf(entry, new Words()).items[1], table.dueOf(entry)]);
      table.remove(entry);
      return all.length < 50 ? all.length % 7 !== 0 : true;
    });
    if (done === false) await state.settle();
  }
  return all;
}

const id = fc.nat(60);
const lane = fc.constantFrom<Lane>(CLOSE, EXPIRE);
const time = fc.integer({ min: -20, max: 20 });
const start = fc.record({ workers: fc.integer({ min: 1, max: 4 }), memory: fc.constantFrom(1, 3000, Infinity) });
const command = fc.oneof(
  { weight: 10, arbitrary: fc.record({ put: id, value: fc.array(fc.integer(), { maxLength: 120, size: "max" }) }) },
  { weight: 8, arbitrary: fc.record({ schedule: id, lane, time }) },
  { weight: 4, arbitrary: fc.record({ remove: id }) },
  { weight: 4, arbitrary: fc.constant({ settle: true }) },
  { weight: 2, arbitrary: fc.constant({ checkpoint: true }) },
  fc.record({ fire: lane, time }),
  fc.record({ restart: start }),
);

test("the store equals a Map through restores, rescaling and a tiny budget", async () => {
  const commands = fc.array(command, { minLength: 50, maxLength: 250, size: "max" });
  const property = fc.asyncProperty(start, commands, async (first, list) => {
    const cluster = await new Cluster().start(first.workers, first.memory);
    let model = new Map<number, { value: number[]; lane?: Lane; due: number }>();
    let committed = structuredClone(model);
    const compare = () => {
      const found = Array.from({ length: 61 }, (_, i) => cluster.find(i)).map(({ table, key }) => {
        const entry = table.find(key);
        if (entry === NONE) return undefined;
        return [
          [...new Int32Array(table.view.buffer, table.valueAt(entry), table.valueBytes(entry) / 4)],
          table.dueOf(entry),
        ];
      });
      expect(found).toEqual(found.map((_, i) => model.get(i) && [model.get(i)?.value, model.get(i)?.due]));
    };
    for (const step of list) {
      if ("put" in step) {
        const { table, key } = cluster.find(step.put);
        table.put(key, wordsOf(step.value));
        model.set(step.put, { due: Infinity, ...model.get(step.put), value: step.value });
      } else if ("schedule" in step) {
        const { table, key } = cluster.find(step.schedule);
        table.schedule(table.open(key, 0), step.lane, step.time);
        model.set(step.schedule, { value: [], ...model.get(step.schedule), lane: step.lane, due: step.time });
      } else if ("remove" in step) {
        const { table, key } = cluster.find(step.remove);
        expect(table.find(key) !== NONE).toBe(model.has(step.remove));
        if (model.delete(step.remove)) table.remove(table.find(key));
      } else if ("settle" in step) for (const state of cluster.states) await state.settle();
      else if ("checkpoint" in step) {
        await cluster.checkpoint();
        committed = structuredClone(model);
      } else if ("fire" in step) {
        const each = await Promise.all(cluster.states.map((state) => fired(state, step.fire, step.time)));
        for (const some of each) expect(some).toEqual(some.toSorted((a, b) => a[1] - b[1]));
        const due = [...model].filter(([, entry]) => entry.lane === step.fire && entry.due <= step.time);
        expect(each.flat().sort()).toEqual(due.map(([key, entry]) => [key, entry.due]).sort());
        for (const [key] of due) model.delete(key);
      } else {
        await cluster.start(step.restart.workers, step.restart.memory);
        model = structuredClone(committed);
        if (step.restart.workers % 2) compare();
      }
    }
    await cluster.checkpoint();
    compare();
    await cluster.start(2);
    compare();
    await cluster.close();
  });
  await fc.assert(property, { seed: 1, numRuns: 40, endOnFailure: true });
}, 120_000);

function change(cluster: Cluster, ids: Iterable<number>, value: number) {
  for (const each of ids) {
    const { table, key } = cluster.find(each, 2 ** 30);
    table.put(key, wordsOf([value, each]));
  }
}

const range = (count: number, step = 1, first = 0) => Array.from({ length: count }, (_, i) => first + i * step);

test("a checkpoint holds what changed, however much state there is", async () => {
  const sizes = [];
  for (const keys of [10_000, 200_000]) {
    const cluster = await new Cluster().start(1);
    change(cluster, range(keys), 0);
    await cluster.checkpoint();
    expect(await cluster.checkpoint()).toEqual([]);
    change(cluster, range(1000, 7), 1);
    sizes.push(bytesOf(await cluster.checkpoint()));
  }
  expect(sizes[1]).toBe(sizes[0]);
});

test("storage follows live state, and no checkpoint rewrites everything", async () => {
  const cluster = await new Cluster().start(1);
  change(cluster, range(50_000), 0);
  const live = bytesOf(await cluster.checkpoint());
  for (let round = 1; round <= 80; round++) {
    change(cluster, range(2500, 20, round % 20), round);
    expect(bytesOf(await cluster.checkpoint())).toBeLessThan(live / 3);
    expect(bytesOf(cluster.stored)).toBeLessThan(3.2 * live);
  }
  for (const each of range(50_000)) {
    const { table, key } = cluster.find(each, 2 ** 30);
    table.remove(table.find(key));
  }
  await cluster.checkpoint();
  expect(cluster.stored.filter((delta) => delta.bytes.length > 0)).toEqual([]);
});

test("many spilled timers fire in order within the budget, and closing deletes the spill", async () => {
  const cluster = await new Cluster().start(1, 100_000);
  const [state] = cluster.states;
  for (const each of range(12_000)) {
    const { table, key } = cluster.find(each, 3);
    table.schedule(table.open(key, 40), CLOSE, (each * 7919) % 500);
    if (each % 500 === 499) await state.settle();
  }
  expect(range(3).reduce((sum, each) => sum + cluster.find(each, 3).table.memoryBytes, 0)).toBeLessThan(100_000);
  await cluster.checkpoint();
  await cluster.start(1, 100_000);
  expect(existsSync(join(cluster.folder, "0"))).toBe(true);
  const all = await fired(cluster.states[0], CLOSE, Infinity);
  expect(all.map(([, due]) => due)).toEqual(range(12_000).map((each) => Math.floor(each / 24)));
  expect(new Set(all.map(([each]) => each)).size).toBe(12_000);
  await cluster.close();
  expect(existsSync(join(cluster.folder, "0"))).toBe(false);
}, 60_000);
