import { deepStrictEqual, throws } from "node:assert";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { packRows, unpackRows } from "../../src/checkpoint/packed-rows.ts";
import { fromCheckedJson, toCheckedJson } from "../../src/data/stored.ts";
import { batchOf } from "../../src/data/values.ts";
import type { Outcome } from "../../src/index.ts";
import { ID, ids } from "../kafka-sink/writing.ts";
import { find, unpack } from "../stored/bundle.ts";
import { expectedIn, resumeOperators, unpackStaged } from "../stored/resuming.ts";
import { lakeIn, nightly, staged } from "../stored/scenes.ts";
import { BINARY, LONG, loopProofTest, mutate, oneOf, type Pick, picker, rounds, tally, tokens } from "./fuzzing.ts";

const WORDS = [...BINARY, ...tokens(...' ",:{}[]012')];

loopProofTest("sealed rows, as in the outbox, damaged", () => {
  const counts = tally("refused");
  const pick = picker();
  const sealed = packRows({ label: "rows", schema: ID, batch: batchOf(ID, ids(0, 50)) });
  for (; counts.refused < rounds(2000); counts.refused++) {
    throws(() => unpackRows(mutate(sealed, pick), "It"), { code: "STORED_DATA_DAMAGED" });
  }
});

loopProofTest("sealed JSON, as in journals, damaged", () => {
  const counts = tally("right", "refused");
  const pick = picker();
  const members = { entries: [{ path: "a", state: "completed", failures: 10 }] };
  const sealed = Buffer.from(toCheckedJson(members));
  for (let round = 0; round < rounds(2000); round++) {
    const read = fromCheckedJson(mutate(sealed, pick, WORDS).toString(), "It");
    if (read) deepStrictEqual(read, { format: 1, ...members });
    counts[read ? "right" : "refused"]++;
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(10);
});

/** Changes one of the files that match, and gives words for a failure's message. */
function damage(folder: string, names: RegExp, pick: Pick): string {
  const path = oneOf(pick, find(folder, names));
  const bytes = readFileSync(path);
  const damaged = mutate(bytes, pick, WORDS);
  writeFileSync(path, damaged);
  return `${path.slice(folder.length)} from byte ${damaged.findIndex((byte, i) => byte !== bytes[i])}`;
}

/** A run either gives the right output, or says what is damaged and has written no wrong row. */
function judge(folder: string, outcome: Outcome, what: string): "right" | "refused" {
  const [expected, got] = [expectedIn(folder), lakeIn(folder)];
  rmSync(folder, { recursive: true });
  if (outcome.kind === "done") {
    expect(got, what).toEqual(expected);
    return "right";
  }
  const codes = outcome.kind === "conflict" ? outcome.conflicts.map(({ code }) => code) : [outcome.error?.code];
  for (const code of codes)
    expect(`${code}: ${outcome.error?.message}`, what).toMatch(/^(\w+_DAMAGED|FOLLOWER_DIVERGED):/);
  for (const [table, lines] of Object.entries(got))
    expect(expected[table], what).toEqual(expect.arrayContaining(lines));
  return "refused";
}

test.for([
  ["the local snapshot", /snapshots-0\//],
  ["the ledger in the state folder, with its state and outbox", /ledger\//],
  ["the followers' records", /(held|sent-0-0|dedupe\.note)$/],
] as const)("%s, damaged", LONG, async ([, names]) => {
  const counts = tally("right", "refused");
  const pick = picker();
  for (let round = 0; round < rounds(1); round++) {
    const folder = unpack("operators");
    const what = damage(folder, names, pick);
    const outcome = await resumeOperators(folder, { workers: 1, signal: AbortSignal.timeout(10_000) });
    counts[judge(folder, outcome, what)]++;
  }
  if (names.test("snapshots-0/")) expect(counts.refused).toBe(0);
});

test("spools and their journal, damaged, are made again", LONG, async () => {
  const counts = tally("right", "refused");
  const pick = picker();
  for (let round = 0; round < rounds(4); round++) {
    const folder = await unpackStaged();
    const what = damage(folder, /\.(rows|tape)$|journal\.json$/, pick);
    const { outcome } = await staged(folder);
    expect(outcome, what).toMatchObject({ kind: "done", committed: { deadLetters: 4 } });
    counts[judge(folder, outcome, what)]++;
  }
});

test("a workflow's journal, damaged", LONG, async () => {
  const counts = tally("right", "refused");
  const pick = picker();
  for (let round = 0; round < rounds(8); round++) {
    const folder = unpack("workflow");
    const what = damage(folder, /journal\.json$/, pick);
    const { outcome, ran } = await nightly(folder);
    const refused = outcome.kind !== "done";
    expect([outcome.error?.code, ran], what).toEqual(
      refused ? ["JOURNAL_DAMAGED", []] : [undefined, ["load", "report"]],
    );
    counts[refused ? "refused" : "right"]++;
  }
});
