import { expect, test } from "vitest";
import { Findings } from "../../src/testing/chaos/checks/findings.ts";
import { History } from "../../src/testing/chaos/checks/history.ts";

type Seen = readonly [checkpoint: string, rows: number, digest: string, reload?: string];

/** The reader's complaints, after the checkpoints `a` and `b` have each written five rows to the table `t`. */
function problemsOf(reloads: boolean, ...sightings: Seen[]) {
  const [history, findings] = [new History(reloads), new Findings()];
  for (const [id, parent, rows] of [["a", undefined, 5] as const, ["b", "a", 10] as const]) {
    const totals = { records: rows, rows, deadLetters: 0 };
    const decision = { totals, positions: {}, reloaded: reloads && id === "b" };
    history.propose({ kind: "proposal", sink: "db", id, parent, added: { t: 5 }, decision }, ["t"]);
  }
  for (const [checkpoint, rows, digest, reload = null] of sightings) {
    const standing = { checkpoint, reload, rows: 0 };
    history.see({ sink: "db", counts: { t: rows }, digests: { t: digest }, standing, offsets: new Map() });
  }
  history.judge(findings);
  return findings.results().flatMap(({ problems }) => problems);
}

test("an upserted table may hold any number of rows, but changes only with a checkpoint that was offered", () => {
  expect(problemsOf(false, ["a", 3, "x"], ["a", 3, "x"], ["b", 2, "y"])).toEqual([]);
  expect(problemsOf(false, ["a", 3, "x"], ["a", 3, "y"])).toEqual(["A reader saw t change with no checkpoint."]);
  expect(problemsOf(false, ["c", 3, "x"])).toEqual([expect.stringMatching(/no checkpoint gives/)]);
});

test("a replaced table changes only at the end of a reload, and then has all of its rows", () => {
  expect(problemsOf(true, ["", 1, "old"], ["a", 1, "old"], ["b", 10, "new", "noon"])).toEqual([]);
  expect(problemsOf(true, ["", 1, "old"], ["a", 5, "part"])).toEqual(["A reader saw t change with no reload."]);
  expect(problemsOf(true, ["b", 5, "part", "noon"])).toEqual(["A reader saw 5 rows in t, which no reload gives."]);
});
