import { request } from "node:http";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { bottleneckOf } from "../../src/dashboard/bottleneck.ts";
import { History } from "../../src/dashboard/history.ts";
import { runView } from "../../src/dashboard/run-view.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { sum } from "../../src/operators/aggregates/sum.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { postgres } from "../../src/sinks/postgres/postgres.ts";
import { Monitor } from "../../src/telemetry/monitor.ts";
import { observe } from "../../src/telemetry/observe.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { trial } from "../plan/running.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { findProgram, lacks } from "../support/programs.ts";
import { watching } from "./watching.ts";

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32() });
const MARKUP = "<img src=x onerror=document.title='run'>";

describe("the dashboard's server", () => {
  function send(url: string, headers: Record<string, string> = {}, body?: string, path = new URL(url).pathname) {
    return new Promise<[number | undefined, string]>((resolve, reject) => {
      request(url, { method: body === undefined ? "GET" : "POST", headers, path }, async (response) =>
        resolve([response.statusCode, (await response.toArray()).join("")]),
      )
        .on("error", reject)
        .end(body);
    });
  }
  const { program } = trial(Order, (stream) => stream, [{ id: 1, sku: "private", qty: 1 }]);

  it("gives rows and controls only for its token, its own host and its own origin", async () => {
    const { uiUrl = "", metricsUrl, options, scrape } = await watching(program, { ui: true, metrics: 0 });
    const { origin, hash, hostname } = new URL(uiUrl);
    const authorization = `Bearer ${hash.replace("#token=", "")}`;
    const rows = JSON.stringify({ step: "memory:input", output: 0 });
    const status = async (...args: Parameters<typeof send>) => (await send(...args))[0];
    expect(hostname).toBe("127.0.0.1");
    await until("a sample", async () =>
      (await send(`${origin}/api/rows`, { authorization }, rows))[1].includes("private"),
    );

    for (const name of ["run", "rows", "debug", "act", "letters", "examples", "replay"]) {
      const asked = (headers) => status(`${origin}/api/${name}`, headers, '{"do":"pause"}');
      expect([await asked({}), await asked({ authorization: `${authorization}x` })]).toEqual([401, 401]);
      expect(await asked({ authorization, host: "rebound.example" })).toBe(403);
      expect(await asked({ authorization, origin: "http://localhost:1" })).toBe(403);
      expect(await asked({ authorization, origin: "null" })).toBe(403);
      expect(await status(`${metricsUrl}/api/${name}`, { authorization }, '{"do":"pause"}')).toBe(405);
    }
    expect(options.debug?.state).toBe("running");
    expect(
      await status(`${origin}/api/run`, { authorization, host: "localhost:1", origin: "http://localhost:1" }, "{}"),
    ).toBe(200);
    expect([await status(`${origin}/readyz`), await status(`${origin}/`), await status(`${metricsUrl}/`)]).toEqual([
      200, 200, 404,
    ]);
    expect(await status(`${metricsUrl}/healthz`, { host: "pod.example" })).toBe(200);
    expect(await status(origin, {}, undefined, "/../server.js")).toBe(404);
    expect(await scrape()).not.toContain("private");

    const when = { field: "qty", comparison: "constructor", value: "1" };
    for (const body of [
      "{",
      "null",
      '{"do":"eval"}',
      JSON.stringify({ do: "break", step: "memory:input", when }),
      `"${"x".repeat(2e6)}"`,
    ])
      expect(await status(`${origin}/api/debug`, { authorization }, body)).toBe(400);
  });

  it("refuses a weak token, a bad address and a port that is taken", async () => {
    const { metricsUrl = "" } = await watching(program, { metrics: 0 });
    await expect(observe(program, {}, { ui: true, token: "secret" })).rejects.toThrow(/16 characters/);
    await expect(observe(program, {}, { metrics: ":9464" })).rejects.toThrow(/no address/);
    await expect(observe(program, {}, { ui: new URL(metricsUrl).port })).rejects.toThrow(
      /another program has that port/,
    );
  });
});

it("finds the bottleneck in a step, a target or a source, and none in a run that keeps up", () => {
  const steps = (busy: number) => [
    { kind: "source", node: 0, busy: 0.1, rate: 9 },
    { kind: "filter", node: 1, busy, rate: 9 },
    { kind: "sink", node: 2, busy: 0, rate: 9, unwritten: 0 },
    { kind: "sink", node: 3, busy: 0, rate: 1, unwritten: 0 },
  ];
  const found = (busy: number, pressure) => bottleneckOf(steps(busy), { sinks: 0, workers: 0, ...pressure })?.node;
  expect([found(0.8, {}), found(0.2, { sinks: 1, workers: 1 }), found(0.2, { lagging: 0 }), found(0.2, {})]).toEqual([
    1,
    2,
    0,
    undefined,
  ]);
});

it("takes a shard's throughput and its lagging source from its inputs, and not from its shuffles", () => {
  const monitor = new Monitor("p");
  const history = new History(monitor);
  const ids = ["shards", "orders", "shuffle"];
  const flow = {
    kind: "flow",
    span: 1000,
    steps: ids.map((id, index) => ({ id, taken: 10 * index, given: [], refused: 0, busy: 0 })),
    intake: { turns: 0, checkpoint: 0 },
  };
  for (const event of [
    {
      kind: "chart",
      workers: 1,
      chart: { steps: ids.map((id, node) => ({ id, node, kind: "source", input: [] })), edges: [] },
    },
    { kind: "progress", sources: { orders: { unit: "records", left: 500 } } },
    ...Array(5).fill(flow),
  ]) {
    monitor.event(event);
    history.event(event);
  }
  history.close();
  const view = runView({ monitor, history, debug: new Debugger(), extensions: [] });
  expect(view).toMatchObject({ rate: 10, bottleneck: { node: 1 } });
});

describe.skipIf(lacks("chromium"))("the page", () => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: findProgram("chromium"),
      args: ["--disable-gpu", "--disable-quic"],
    });
  });
  afterAll(() => browser.close());

  it("shows a run with its rows as text, stops it on a row, and replays its dead letters", async () => {
    const db = await scratchDatabase();
    const order = (id: bigint | number, sku: string, qty: number) =>
      `{"id":${id},"sku":${JSON.stringify(sku)},"qty":${qty}}`;
    const source = new MemorySource({
      format: json(Order),
      records: [order(9007199254740993n, MARKUP, 2), order(2, "rope", -1)],
    });
    let mended = false;
    const check = ({ qty }) => {
      if (qty < 0 && !mended) throw new Error(`${MARKUP} from https://ann:hunter2@prices.example`);
      return { units: Math.abs(qty) };
    };
    const program = pipeline("shop", (p) => {
      p.from(source)
        .filter(["id"], ({ id }) => id > 0n, { name: "real" })
        .derive(["qty"], { units: t.int32() }, check, { name: "check" })
        .keyBy("sku")
        .aggregate("totals", { units: sum("units") })
        .to(postgres(db.url).table("totals"));
    });
    const pinned = new Set<string>();
    const pins = {
      badges: (step: string) => (pinned.has(step) ? ["pinned"] : []),
      actions: (step: string) => [{ label: "Pin", perform: () => void pinned.add(step) }],
    };
    const { uiUrl = "" } = await watching(program, { ui: true, extensions: [pins] });
    const { origin } = new URL(uiUrl);
    const page = await browser.newPage();
    const strays: string[] = [];
    page.on("request", (sent) => sent.url().startsWith(origin) || strays.push(sent.url()));
    page.on("pageerror", (error) => strays.push(error.message));
    const shows = (selector: string, text: string) => page.locator(selector, { hasText: text }).first().waitFor();
    const press = (name: string) => page.getByRole("button", { name, exact: true }).click();

    await page.goto(origin);
    await shows("#troubles", "The token is missing");
    await page.goto(uiUrl);
    await shows("#inspector td", "9007199254740993");
    await shows("#inspector td", MARKUP);
    await shows("#letters summary", `${MARKUP} from https://ann@prices.example`);
    expect([await page.locator(".step").count(), await page.locator(".edge").count(), page.url()]).toEqual([
      5,
      4,
      `${origin}/`,
    ]);
    await page.getByTitle("real → check").click();
    await shows("#selected", "real → check");
    await shows("#inspector td", '"rope"');

    await page.locator(".step", { hasText: "aggregate" }).click();
    await press("Pin");
    await page.getByLabel("Field").fill("sku");
    await page.getByLabel("Value").fill(MARKUP);
    await press("Break");
    await shows("#breakpoints", `totals if sku = ${MARKUP}`);
    source.append([order(3, "rope", 5), order(4, MARKUP, 7), order(5, "rope", 1)]);
    await shows("#stops pre", "{ units: 2n }");
    await shows(".step.stopped", "pinned");
    await press("Step one row");
    await shows("#stops pre", "{ units: 5n }");
    await shows(".passage td", "9");
    await press("Remove");
    await press("Resume");

    mended = true;
    await page.locator("#letters summary").click();
    await shows("#letters pre", '"qty":-1');
    await press("Replay");
    await shows("#replayed", "1 dead letter replayed.");
    await shows("#letters", "No record has been refused.");
    expect(await db.query("SELECT max(units)::int AS units FROM totals WHERE sku = 'rope'")).toEqual([{ units: 7 }]);

    const background = async (colorScheme: "light" | "dark") => {
      await page.emulateMedia({ colorScheme });
      return page.evaluate("getComputedStyle(document.body).backgroundColor");
    };
    expect(await background("light")).not.toBe(await background("dark"));
    expect([await page.title(), await page.locator("main img").count(), strays]).toEqual(["shop · Onceflow", 0, []]);
  });
});
