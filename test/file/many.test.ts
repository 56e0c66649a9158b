import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/scratch.ts";
import { lines, noWaiting, Reader } from "./reader.ts";

test("the ends of files are told together, but all before the last new file can move event time", async () => {
  noWaiting();
  const folder = scratchFolder();
  const names = Array.from({ length: 100 }, (_, i) => `${i}.json`);
  for (const [i, name] of names.entries()) writeFileSync(join(folder, name), lines(i, i));
  const reader = new Reader(folder);
  await reader.run();
  const told = (what: string, from: number, to: number) => names.slice(from, to).map((name) => `${name} ${what}`);
  const groups = [0, 64, 99, 100];
  expect(reader.events).toEqual([
    ...told("behind", 0, 100),
    ...groups.slice(1).flatMap((to, i) => [...told("piece", groups[i], to), ...told("finished", groups[i], to)]),
  ]);
});
