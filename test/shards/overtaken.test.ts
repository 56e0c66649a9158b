import { expect, test } from "vitest";
import { isOvertaken, passage } from "../../src/shards/overtaken.ts";
import type { View } from "../../src/shards/view.ts";

/** One shard that always has rows in its outbox. */
function view(epoch: number, input: number, consumed: number, shuffleEnd: number): View {
  const positions = { input: { 0: { offset: input } }, shuffle: { 0: { offset: consumed } } };
  const standings = [{ owes: true, entry: { checkpoint: { epoch }, positions } }];
  return { standings, ends: { shuffle: [shuffleEnd] } } as unknown as View;
}

const goal = { input: [10] };

test("only another process's shard overtakes a goal", () => {
  expect(isOvertaken(view(1, 11, 0, 0), goal, [])).toBe(true);
  expect(isOvertaken(view(1, 10, 0, 0), goal, [])).toBe(false);
  expect(isOvertaken(view(1, 11, 0, 0), goal, [0])).toBe(false);
});

test("a passage waits for the input, its outbox, the shuffle and the next outbox, and for nothing later", () => {
  const views = [
    view(1, 9, 0, 2),
    view(2, 12, 2, 2),
    view(3, 20, 2, 5),
    view(4, 30, 4, 8),
    view(5, 40, 5, 9),
    view(5, 40, 5, 12),
    view(6, 50, 8, 12),
  ];
  const passing = passage(goal, ["shuffle"], views[0]);
  expect(views.findIndex((one) => passing.next(one).done)).toBe(6);
});
