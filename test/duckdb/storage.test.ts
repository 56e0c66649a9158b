import { randomBytes, randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { blankEntry } from "../../src/recovery/claim.ts";
import { duckdb } from "../../src/sinks/duckdb/duckdb.ts";
import { all } from "../postgres/sink.ts";
import { DuckFile, NEVER } from "./file.ts";

const MIB = 2 ** 20;

test("the room of old outboxes and replaced state is used again", async () => {
  const file = new DuckFile();
  const session = await duckdb(file.path).sink.connect({
    pipeline: "p",
    shard: 0,
    inputs: [],
    signal: NEVER,
    notice() {},
  });
  let entry = await session.ledger.amend(() => ({ entry: blankEntry({ run: "r", generation: 1 }) }));
  await session.open("lead");
  const bytes = randomBytes(MIB);
  for (let epoch = 1; epoch <= 60; epoch++) {
    const checkpoint = { id: randomUUID(), parent: entry.checkpoint?.id, epoch };
    const next = { ...entry, checkpoint, snapshot: checkpoint.id };
    const segments = [{ step: "s", group: epoch === 1 ? 1 : 0, epoch, full: true, bytes }];
    await session.begin(checkpoint).commit({ entry: next, segments, outbox: [bytes], deadLetters: [] });
    entry = next;
  }
  const stored = await all(session.ledger.segments(entry.snapshot));
  expect(stored.map((segment) => [segment.epoch, bytes.equals(segment.bytes)])).toEqual([
    [1, true],
    [60, true],
  ]);
  await session.close();
  expect(statSync(file.path).size).toBeLessThan(50 * MIB);
});
