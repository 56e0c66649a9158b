import fc from "fast-check";
import { expect, test } from "vitest";
import { HeldRows } from "../../src/operators/held-rows.ts";
import { Words } from "../../src/state/words.ts";

const wordsOf = (items: readonly number[]) => new Words().pushItems(Int32Array.from(items), 0, items.length);
const itemsOf = (words: Words) => [...words.items.subarray(0, words.length)];

test("held rows come out whole and in order of time, however they were added", () => {
  const move = fc.record({
    step: fc.constantFrom(0, 1, 1, 2, -9),
    size: fc.nat(30),
    takes: fc.constantFrom(0, 0, 1, 2),
  });
  const property = fc.property(fc.array(move, { maxLength: 600, size: "max" }), (moves) => {
    const held = new HeldRows();
    const waiting = new Map<number, { due: number; key: number[]; value: number[] }>();
    const [key, value] = [new Words(), new Words()];
    const take = () => {
      const due = held.first;
      expect(due).toBe(Math.min(...[...waiting.values()].map((row) => row.due)));
      held.take(key, value);
      expect({ due, key: itemsOf(key), value: itemsOf(value) }).toEqual(waiting.get(value.items[0]));
      waiting.delete(value.items[0]);
    };
    let due = 1.7e15;
    for (const [id, { step, size, takes }] of moves.entries()) {
      due += step;
      const row = { due, key: Array(id % 3).fill(7), value: Array(size + 1).fill(id) };
      waiting.set(id, row);
      held.add(due, wordsOf(row.key), wordsOf(row.value));
      for (let i = 0; i < takes && waiting.size > 0; i++) take();
    }
    expect(held.count(wordsOf([7]))).toBe([...waiting.values()].filter((row) => row.key.length === 1).length);
    while (waiting.size > 0) take();
    expect(held.first).toBe(Infinity);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});
