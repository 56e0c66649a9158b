import { join } from "node:path";
import {
  aggregator,
  avg,
  count,
  countDistinct,
  duckdb,
  first,
  folder as folderSink,
  idempotentSink,
  json,
  last,
  listState,
  mapState,
  max,
  maxRows,
  min,
  pipeline,
  postgres,
  type RunOptions,
  runStaged,
  runWorkflow,
  session,
  sliding,
  sum,
  t,
  top,
  tumbling,
  valueState,
  workflow,
} from "../../src/index.ts";
import { MemorySource } from "../../src/testing/index.ts";
import { filesIn, linesIn } from "../files/read.ts";

// The pipelines of the fixtures. What they have stored depends on these names, fields and records.

const Sale = t.record({ id: t.int32(), sku: t.string(), qty: t.int64(), price: t.decimal(), at: t.timestamp() });

/** Ids repeat, and every 17th cannot be read. */
export function sales(from: number, to: number): string[] {
  return Array.from({ length: to - from }, (_, i) => from + i).map((n) => {
    const at = new Date(Date.UTC(2024, 0, 1, 0, 0, n - (n % 3)));
    const sale = { id: n % 50, sku: `s${n % 4}`, qty: n % 7, price: `${(n * 7) % 23}.25`, at };
    return n % 17 === 16 ? `bad ${n}` : JSON.stringify(sale);
  });
}

/** A fixture is the state after this many records, and its test goes on to `ALL`. */
export const [HALF, ALL] = [40, 70];

export const sourceOf = (records: number) => new MemorySource({ format: json(Sale), records: sales(0, records) });

const squares = aggregator({
  ...{ reads: { qty: t.int64() }, state: t.int64(), result: t.int64() },
  ...{ initial: () => 0n, add: (sum, { qty }) => sum + qty * qty, merge: (a, b) => a + b, finish: (sum) => sum },
});

const SIMPLE = { n: count(), units: sum("qty"), most: max("qty") };
const EVERY = {
  ...{ ...SIMPLE, ids: countDistinct("id"), money: sum("price"), mean: avg("price"), float: avg("id"), squares },
  ...{ least: min("price"), opening: first("id"), closing: last("price") },
  ...{ best: top(2, "qty", { keep: ["id"] }), peers: maxRows("qty", { keep: ["id"] }) },
};

const PROCESS = {
  reads: ["id", "qty"],
  writes: { told: t.string() },
  state: { previous: valueState(t.int32()), ids: listState(t.int32()), byQty: mapState(t.int64(), t.int32()) },
  onRow({ id, qty }, { state, time, setTimer }) {
    state.ids.push(state.previous.get() ?? -1);
    state.previous.set(id);
    state.byQty.set(qty, id);
    setTimer(time + 9_000_000n);
  },
  onTimer: ({ state, emit }) => emit({ told: `${[...state.ids]} ${[...state.byQty].map(String).sort()}` }),
};

/** Every kind of step with state, into files. The ledger is in the state folder. */
export function operators(folder: string, source: MemorySource<unknown>) {
  const lake = folderSink(join(folder, "lake"));
  const program = pipeline("operators", (p) => {
    const read = p.from(source);
    const rows = read.eventTime("at", { lateness: "3s", name: "time" });
    const bySku = rows.keyBy("sku");
    const other = (stream) => stream.select("sku", "id", "at").rename({ id: "other", at: "other_at" }).keyBy("sku");
    const firsts = read.filter(["id", "at"], ({ id, at }) => id < 4 && at < 1_704_067_210_000_000n, { name: "firsts" });
    const results = {
      dedupe: rows.dedupe("dedupe", ["id"]),
      expiring: rows.dedupe("expiring", ["sku", "qty"], { expireAfter: "30s" }),
      running: bySku.aggregate("running", EVERY),
      tumbling: bySku.window(tumbling("25s")).aggregate("tumbling", EVERY),
      combined: bySku.window(tumbling("25s")).aggregate("combined", SIMPLE),
      sliding: bySku.window(sliding("20s", "10s")).aggregate("sliding", EVERY),
      slidingSums: bySku.window(sliding("20s", "10s")).aggregate("sliding-sums", SIMPLE),
      session: bySku.window(session("5s")).aggregate("session", EVERY),
      interval: bySku.join("interval", other(rows), { before: "5s", after: "5s", kind: "left" }),
      windowJoin: bySku.window(tumbling("15s")).join("window-join", other(rows)),
      table: read.keyBy("sku").joinTable("table", other(firsts)),
      versioned: bySku.joinTable("versioned", other(rows.filter(["qty"], ({ qty }) => qty === 1n, { name: "ones" }))),
      process: bySku.process("process", PROCESS),
      sorted: read.sort("sorted", [{ desc: "price" }, "id"]),
    };
    for (const [name, stream] of Object.entries(results)) stream.to(lake.jsonl(name));
    read.to(idempotentSink({ write() {} }));
  });
  return { program, options: { state: join(folder, "state"), workers: 2 } satisfies RunOptions };
}

/** The lines of each table of files, sorted. */
export function lakeIn(folder: string): Record<string, string[]> {
  const tables = new Set(filesIn(join(folder, "lake")).map((path) => path.split("/")[0]));
  tables.delete("_onceflow");
  return Object.fromEntries([...tables].map((table) => [table, linesIn(join(folder, "lake", table)).sort()]));
}

/** Into PostgreSQL and DuckDB, of which one leads and one follows. */
export function databases(folder: string, source: MemorySource<unknown>, url: string, lead: "postgres" | "duckdb") {
  const sinks = { postgres: postgres(url), duckdb: duckdb(join(folder, "test.duckdb")) };
  const program = pipeline("databases", (p) => {
    const rows = p.from(source).dedupe("dedupe", ["id"]).select("id");
    for (const sink of Object.values(sinks)) rows.to(sink.table("ids"));
  });
  return { program, options: { state: join(folder, "state"), workers: 1, ledger: sinks[lead] } satisfies RunOptions };
}

/** A staged run into files, which tells the stages that it ran. With `stops` it ends as the last one begins. */
export async function staged(folder: string, stops = false) {
  const program = pipeline("staged", (p) => {
    const rows = p.from(sourceOf(ALL)).eventTime("at", { lateness: "3s", name: "time" }).dedupe("dedupe", ["id"]);
    const sums = rows.keyBy("sku").window(tumbling("25s")).aggregate("sums", SIMPLE);
    sums.to(folderSink(join(folder, "lake")).jsonl("sums"));
  });
  const stop = new AbortController();
  const ran: string[] = [];
  const outcome = await runStaged(program, {
    state: join(folder, "state"),
    signal: stop.signal,
    onStage({ step, state }) {
      if (state === "running") ran.push(step);
      if (stops && step.endsWith(":sums")) stop.abort();
    },
  });
  return { outcome, ran };
}

/** A workflow of three actions, which tells those that it ran. With `stops` it ends in the second. */
export async function nightly(folder: string, stops = false) {
  const stop = new AbortController();
  const ran: string[] = [];
  const program = workflow("nightly", (w) => {
    w.call("extract", () => void ran.push("extract"));
    w.call("load", ({ signal }) => {
      ran.push("load");
      if (stops) stop.abort();
      signal.throwIfAborted();
    });
    w.call("report", () => void ran.push("report"));
  });
  return { outcome: await runWorkflow(program, { state: join(folder, "state"), signal: stop.signal }), ran };
}
