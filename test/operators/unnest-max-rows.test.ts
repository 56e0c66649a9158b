import { expect, test } from "vitest";
import { maxRows, session, t } from "../../src/index.ts";
import { results } from "../plan/running.ts";
import { loaded, type Row } from "./keyed-trial.ts";

const Click = t.record({ url: t.string(), x: t.int32().nullable() });
const Event = t.record({ id: t.int32(), click: Click.nullable().optional(), url2: t.string().optional() });
const events = [
  { id: 1, click: { url: "a", x: 1 } },
  { id: 2, click: null },
  { id: 3 },
  { id: 4, click: { url: "b", x: null } },
];

test.for([true, false])("unnest opens a record, and drops the rows without one (optimize: %s)", async (optimize) => {
  const all = await results(Event, events, (s) => s.drop("url2").unnest("click"), { optimize });
  expect(all.rows).toEqual([
    { id: 1, url: "a", x: 1 },
    { id: 4, url: "b", x: null },
  ]);
  const some = await results(Event, events, (s) => s.unnest("click").select("x"), { optimize, workers: 2 });
  expect(some.rows).toEqual([{ x: 1 }, { x: null }]);
});

test("unnest refuses what is no record, and a name that is taken", async () => {
  await expect(results(Event, events, (s) => s.unnest("id" as never))).rejects.toThrow('"id" is of type int32');
  await expect(results(Event, events, (s) => s.rename({ url2: "url" }).unnest("click"))).rejects.toThrow(
    'two fields named "url"',
  );
});

test.for([1, 1e9])("maxRows keeps every tie through merges and restarts (stateMemory: %s)", async (stateMemory) => {
  const row = (k: string, v: number | null, at: number) => ({ k, v, at });
  const list: Row[] = [
    ...[row("ties", 3, 0), row("ties", 5, 1), row("ties", 5, 8), row("ties", null, 9), row("ties", 4, 4)],
    ...[row("rises", 1, 0), row("rises", 1, 1), row("rises", 2, 8), row("rises", 0, 4), row("none", null, 3)],
  ].map((made, id) => ({ ...made, id }));
  const run = { batchSize: 2, workers: 2, optimize: true, stateMemory, checkpointBytes: 1e9, share: 1 };
  const tried = await loaded(list, [run, run, run], (s) =>
    s
      .eventTime("at", { lateness: "1m" })
      .keyBy("k")
      .window(session("5s"))
      .aggregate("best", { best: maxRows("v", { keep: ["id"] }) }),
  );
  expect(Object.fromEntries(tried.out().map(({ k, best }) => [k, best]))).toEqual({
    ties: [
      { v: 5, id: 1 },
      { v: 5, id: 2 },
    ],
    rises: [{ v: 2, id: 7 }],
    none: [],
  });
});
