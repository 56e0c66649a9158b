import { expect, it } from "vitest";
import { pipeline, run } from "../../src/index.ts";
import { divergedFollowers } from "../../src/recovery/survey.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { scratchFolder } from "../support/scratch.ts";
import { sourceOf } from "./setting.ts";

it("a copy with the right ledger and the wrong follower leaves the claim alone", async () => {
  const source = sourceOf(1, 2);
  const lead = new MemorySink();
  const into = (follower) => {
    const program = pipeline("p", (p) => p.from(source).to(follower.table("out")));
    return run(program, { state: scratchFolder(), ledger: { sink: lead } });
  };
  await into(new MemorySink({ role: "follower" }));
  const { claim } = lead.contents.books.entry;
  const mistaken = new MemorySink({ role: "follower" });
  expect(await into(mistaken)).toMatchObject({ conflicts: [{ code: "FOLLOWER_DIVERGED" }] });
  expect([lead.contents.books.entry.claim, mistaken.rows("out")]).toEqual([claim, []]);
});

it.each([
  ["that a running copy has taken past the first entry", [{ id: "5" }, { id: "5" }], 5, 0],
  ["that a running copy outpaces every look at", [{ id: "3" }, { id: "9" }], 5, 0],
  ["whose last commit does not show yet", Array(2).fill({ id: "3", unsettled: true }), 5, 0],
  ["that stands still while the ledger moves", [{ id: "x" }, { id: "x" }], 5, 1],
])("before the claim, a follower %s", async (_, answers, later, conflicts) => {
  const entry = (epoch) => ({
    fingerprint: {},
    positions: { a: {} },
    checkpoint: { id: `${epoch}`, parent: `${epoch - 1}` },
  });
  const follower = { sink: { kind: "k" }, steps: [], inputs: [], session: { holds: async () => answers.shift() } };
  const lead = { entry: entry(1), ledger: { read: async () => entry(later) } };
  expect(await divergedFollowers([follower], lead)).toHaveLength(conflicts);
  expect(answers).toEqual([]);
});
