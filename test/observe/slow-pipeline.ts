import { appendFileSync } from "node:fs";
import { count, json, pipeline, postgres, t } from "onceflow";
import { MemorySource } from "onceflow/testing";

const { ROWS, TARGET, CALLS, SLOW_UNTIL = "0", HANG_AT } = process.env;

/** Takes 1 ms a row up to SLOW_UNTIL, and leaves a byte in the file CALLS for each. */
function work({ id }) {
  if (id < Number(SLOW_UNTIL)) {
    appendFileSync(CALLS, ".");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
  }
  if (id === Number(HANG_AT)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2000);
  // The first rows are wide, so that the sink begins its transaction at once.
  return { key: id % 10, pad: id < 30 ? "x".repeat(50_000) : "" };
}

export default pipeline("slow", (p) => {
  const records = Array.from({ length: Number(ROWS) }, (_, id) => JSON.stringify({ id }));
  const db = postgres(TARGET);
  const rows = p
    .from(new MemorySource({ format: json(t.record({ id: t.int32() })), records, batchSize: records.length }))
    .derive(["id"], { key: t.int32(), pad: t.string() }, work, { name: "work" })
    .filter(["key"], ({ key }) => key < 10, { name: "all" });
  rows.to(db.table("rows"));
  rows.keyBy("key").aggregate("counts", { n: count() }).to(db.table("counts"));
});
