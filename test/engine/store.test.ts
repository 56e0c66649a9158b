import { expect, it } from "vitest";
import { seal } from "../../src/checkpoint/seal.ts";
import { SnapshotStore } from "../../src/checkpoint/store.ts";
import { blankEntry } from "../../src/recovery/claim.ts";
import { MemoryDisk } from "../../src/testing/memory-disk.ts";

const segment = (epoch, full) => ({ step: "s", group: 3, epoch, full, bytes: seal(Uint8Array.of(epoch)) });

async function rebuilt(disk, snapshot, segments) {
  const store = new SnapshotStore(disk);
  const passed = [];
  const entry = { ...blankEntry({ run: "r", generation: 1 }), snapshot };
  for await (const one of store.rebuild(entry, segments)) passed.push(one);
  expect(passed).toEqual(segments);
  return store;
}

it("keeps damage to the state folder during a run out of the ledger's digest", async () => {
  const disk = new MemoryDisk("");
  const store = await rebuilt(disk, "r", [segment(1, false)]);
  await disk.wipe();
  const name = await store.propose("c2", {}, [segment(2, true)]);
  await rebuilt(new MemoryDisk(""), name, [segment(2, true)]);
  await expect(rebuilt(new MemoryDisk(""), name, [])).rejects.toThrow(/damaged/);
});
