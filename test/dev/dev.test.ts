import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pass } from "../../src/dev/pass.ts";
import type { Order, Report } from "../../src/dev/report.ts";
import { count, csv, file, json, kafka, load, pipeline, run, t } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { startPostgres } from "../../src/testing/services/postgres.ts";
import { startCli } from "../support/cli.ts";
import { query, scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder, uniqueName } from "../support/scratch.ts";

const counts = ({ steps }: Report) => steps.map(({ outputs }) => outputs?.[0].count);
const caches = ({ steps }: Report) => steps.flatMap(({ cache }) => cache ?? []);

/** A source, a filter and a derive, and on request a branch that goes round the filter. */
function setting() {
  const state = scratchFolder();
  const records = Array.from({ length: 1000 }, (_, n) => `{"n":${n}}`);
  const sources: MemorySource<{ n: number }>[] = [];
  const sink = new MemorySink();
  const program = ({ every = 2, branch = false, edited = false }) =>
    pipeline("numbers", (p) => {
      // Made anew, as at each save: what an earlier run left in it would count as a change.
      const memory = new MemorySource({ format: json(t.record({ n: t.int32() })), batchSize: 100 });
      memory.append(records);
      sources.push(memory);
      const all = p.from(memory);
      all
        .filter(["n"], edited ? (row) => row.n < every : (row) => row.n % every === 0)
        .derive(["n"], { half: t.int32() }, (row) => ({ half: row.n / 2 }))
        .to(sink.table("halves"));
      if (branch) all.keyBy("n").aggregate("seen", { times: count() }).to(sink.table("seen"));
    });
  const preview = (shape = {}, ...orders: Order[]) =>
    pass(program(shape), { file: "", state, rows: 250, orders }, () => {});
  return { state, sources, program, preview };
}

test("a preview shows each step's first rows, and writes nothing", async () => {
  const { preview, state, sources } = setting();
  const report = await preview();
  expect([report.errors, counts(report)]).toEqual([[], [250, 125, 125, 125]]);
  expect(report.steps[2].outputs?.[0].rows[1]).toBe('{"n":2,"half":1}');
  expect([readdirSync(state), Object.keys(sources[0].acknowledged)]).toEqual([[], []]);
});

test("a cache is kept, goes stale, and is refreshed and cleared; a run never reads it", async () => {
  const { preview, program, state } = setting();
  expect(counts(await preview({}, { do: "cache", step: "filter" }))).toEqual([undefined, 250, 250, 250]);
  expect(readFileSync(join(state, "dev", ".gitignore"), "utf8")).toBe("*\n");
  expect(await preview()).toMatchObject({ warnings: [], errors: [] });
  expect(caches(await preview({ edited: true }))).toEqual(["stale"]);
  const stale = await preview({ every: 10 });
  expect([caches(stale), counts(stale)[1], stale.warnings]).toEqual([
    ["stale"],
    250,
    [expect.stringMatching(/Refresh/)],
  ]);
  const fresh = await preview({ every: 10 }, { do: "refresh" });
  expect([caches(fresh), counts(fresh)[1], fresh.warnings]).toEqual([["cached"], 100, []]);
  expect(await run(program({}), { state })).toMatchObject({ committed: { rows: 500 } });
  expect(counts(await preview({}, { do: "clear" }))).toEqual([250, 125, 125, 125]);
  expect(caches(await preview({}, { do: "from", step: "derive" }))).toEqual(["cached"]);
  expect((await preview({}, { do: "cache", step: "nope" })).errors).toEqual([expect.stringMatching(/no step.*filter/)]);
});

test("what is cached from a stale cache is stale too", async () => {
  const { preview } = setting();
  await preview({}, { do: "cache", step: "filter" });
  expect(caches(await preview({ every: 10 }, { do: "cache", step: "derive" }))).toEqual(["stale", "stale"]);
  expect(caches(await preview({ every: 10 }, { do: "clear", step: "filter" }))).toEqual(["stale"]);
  const fresh = await preview({ every: 10 }, { do: "refresh" });
  expect([caches(fresh), counts(fresh).at(-1)]).toEqual([["cached"], 100]);
});

test.skipIf(lacksKafka())("a join of Kafka and CSV is previewed and cached, and no offset moves", async () => {
  const [topic, state, name] = [await scratchTopic({ partitions: 2 }), scratchFolder(), uniqueName()];
  await topic.produce(Array.from({ length: 40 }, (_, n) => `{"sku":"s${n % 4}"}`));
  const path = join(state, "prices.csv");
  writeFileSync(path, "sku,cents\ns0,5\ns1,6\n");
  const program = pipeline(name, (p) => {
    const prices = p.from(file({ path, format: csv(t.record({ sku: t.string(), cents: t.int32() })) }));
    p.from(kafka({ brokers: topic.brokers, topic: topic.name, format: json(t.record({ sku: t.string() })) }))
      .keyBy("sku")
      .joinTable("priced", prices.keyBy("sku"))
      .to(new MemorySink().table("out"));
  });
  const preview = (...orders: Order[]) => pass(program, { file: "", state, rows: 30, orders }, () => {});
  const live = await preview();
  expect([live.errors, counts(live).slice(0, 2)]).toEqual([[], [2, 30]]);
  const cached = await preview({ do: "cache", step: "priced" });
  expect([cached.errors, counts(cached).at(-1)]).toEqual([[], 20]);
  expect(await topic.committed(`onceflow-${name}`)).toEqual([-1, -1]);
  await topic.delete();
  expect(await preview()).toEqual(cached);
});

test("a cache keeps the fields that its records gave to a pipeline's prepare", async () => {
  const state = scratchFolder();
  const path = join(state, "in.csv");
  writeFileSync(path, "a,b\n1,x\n");
  const program = () => load("in", { source: { kind: "file", path }, target: `jsonl:${state}/out`, table: "rows" });
  const preview = (...orders: Order[]) => pass(program(), { file: "", state, rows: 30, orders }, () => {});
  const cached = await preview({ do: "cache", step: "file" });
  expect([cached.errors, cached.steps.at(-1)?.outputs]).toEqual([[], [{ count: 1, rows: ['{"a":1,"b":"x"}'] }]]);
  rmSync(path);
  expect(await preview()).toEqual(cached);
  expect(readdirSync(state)).toEqual(["dev"]);
});

test("a cached load connects to no database, and a refresh finds its new columns", async () => {
  const [db, state] = [await scratchDatabase(), scratchFolder()];
  await db.query("CREATE TABLE a AS SELECT 1 AS id");
  let connections = 0;
  const refusing = createServer((socket) => ++connections && socket.destroy()).listen(0, "127.0.0.1");
  releaseAfterTest(() => refusing.close());
  await once(refusing, "listening");
  const down = `postgres://nobody@127.0.0.1:${(refusing.address() as AddressInfo).port}/none`;
  const preview = async (url: string, ...orders: Order[]) => {
    const program = load("copy", { source: { kind: "postgres", url, table: "a" }, target: url, table: "b" });
    const { steps, errors } = await pass(program, { file: "", state, rows: 30, orders }, () => {});
    return [errors.length, ...(steps.at(-1)?.outputs?.[0].rows ?? [])];
  };
  expect(await preview(db.url, { do: "cache", step: "postgres:a" })).toEqual([0, '{"id":1}']);
  expect([await preview(down), connections]).toEqual([[0, '{"id":1}'], 0]);
  expect(await preview(down, { do: "refresh" })).toEqual([1, '{"id":1}']);
  await db.query("ALTER TABLE a ADD day date DEFAULT '2024-05-01'");
  expect(await preview(db.url, { do: "refresh" })).toEqual([0, '{"id":1,"day":"2024-05-01"}']);
  await db.query("ALTER TABLE a ALTER id TYPE text");
  expect(await preview(db.url, { do: "clear" })).toEqual([0, '{"id":"1","day":"2024-05-01"}']);
});

test("a branch round a cached step, and a damaged spool, wait for a refresh", async () => {
  const { preview, state } = setting();
  await preview({}, { do: "cache", step: "filter" });
  expect((await preview({ branch: true })).warnings).toEqual([expect.stringMatching(/branches off/)]);
  const both = await preview({ branch: true }, { do: "refresh" });
  expect([both.warnings, both.errors, counts(both)]).toEqual([[], [], [250, 125, 125, 125, 250, 250]]);
  for (const name of readdirSync(state, { recursive: true }) as string[])
    if (name.endsWith(".rows")) truncateSync(join(state, name), 40);
  expect((await preview({ branch: true })).warnings).toContainEqual(expect.stringMatching(/damaged/));
  expect(counts(await preview({ branch: true }, { do: "refresh" }))).toEqual(counts(both));
});

test("with its server stopped, dev previews from the cache at each save, and outlives broken code", async () => {
  const server = await startPostgres();
  releaseAfterTest(() => server.close());
  await query(server.url, "CREATE TABLE orders AS SELECT generate_series(1, 12000) AS id");
  const cwd = scratchFolder();
  const save = (body: string) => writeFileSync(join(cwd, "rule.mjs"), `export const rule = (id) => { ${body} };`);
  save("return id * 2;");
  writeFileSync(
    join(cwd, "pipeline.ts"),
    `import { folder, pipeline, postgresSource, t } from "onceflow";
    import { rule } from "./rule.mjs";
    export default pipeline("orders", (p) => {
      p.from(postgresSource({ url: process.env.SHOP, table: "orders", row: t.record({ id: t.int32() }) }))
        .derive(["id"], { out: t.int32() }, (row) => ({ out: rule(row.id) }))
        .to(folder("out").jsonl("orders"));
    });`,
  );
  const dev = startCli(["dev", "pipeline.ts", "--json"], { cwd, env: { SHOP: server.url } });
  const after = async (change: () => unknown, matches: (report: string) => boolean) => {
    const seen = dev.logs.length;
    await change();
    const find = () => dev.logs.slice(seen).find((line) => line.steps && matches(JSON.stringify(line)));
    return (await until(`a preview after ${change}: ${JSON.stringify(dev.logs.at(-1))}`, find, 20_000)) as Report;
  };
  await dev.logged((line) => line.steps);
  const { origin, hash } = new URL(
    (await dev.logged((line) => /dashboard/.test(line.message))).message.split(" at ")[1],
  );
  const headers = { authorization: `Bearer ${hash.slice("#token=".length)}` };
  const body = JSON.stringify({ step: "postgres:orders", label: "Cache" });
  await after(
    () => fetch(`${origin}/api/act`, { method: "POST", headers, body }),
    (text) => text.includes('"cached"'),
  );
  await server.stop();

  const tripled = await after(
    () => save("return id * 3;"),
    (text) => text.includes('"out\\":3}'),
  );
  expect([counts(tripled), tripled.warnings, tripled.errors]).toEqual([[10_000, 10_000, 10_000], [], []]);
  const broken = await after(
    () => save("return id * ;"),
    (text) => text.includes('"steps":[]'),
  );
  expect(broken.errors[0]).toContain("rule.mjs");
  const thrown = await after(
    () => save('throw new Error("no luck");'),
    (text) => text.includes("no luck"),
  );
  expect(thrown.steps[1].refused).toBe(10_000);
  expect(await dev.stop()).toMatchObject({ code: 0 });
  expect(existsSync(join(cwd, "out"))).toBe(false);
});
