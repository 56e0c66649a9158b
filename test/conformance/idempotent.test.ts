import { describe, expect, test } from "vitest";
import { type Change, idempotentSink } from "../../src/index.ts";
import { checkSink } from "../../src/testing/index.ts";

describe("the sink suite", () => {
  const suite = (store: (rows: Map<unknown, Change>, change: Change) => void) =>
    checkSink({
      changes: true,
      create({ key }) {
        const rows = new Map<unknown, Change>();
        const write = (changes: readonly Change[]) => changes.forEach((change) => void store(rows, change));
        const read = () => [...rows.values()].flatMap(({ op, row }) => (op === "delete" ? [] : row));
        return { target: () => idempotentSink({ write, key }), read };
      },
    });

  test("passes a receiver that keeps the highest version", async () => {
    const { passed } = await suite((rows, change) => {
      const slot = change.id ?? change.key;
      if (change.version > (rows.get(slot)?.version ?? 0)) rows.set(slot, change);
    });
    expect(passed).toEqual(expect.arrayContaining(["crash", "replay", "zombie", "versions", "types"]));
  });

  test("finds one that ignores keys, and one that ignores versions", async () => {
    await expect(suite((rows, change) => rows.set(change.id ?? rows.size, change))).rejects.toThrow('rule "replay"');
    const { report } = await suite((rows, change) => rows.set(change.id ?? change.key, change)).catch((error) => error);
    expect(report.broken.map(({ rule }) => rule)).toEqual(["versions"]);
  });
});
