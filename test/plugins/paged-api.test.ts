import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { json, jsonItems, pipeline, pollingSource, run, t } from "onceflow";
import { checkSource, MemorySink } from "onceflow/testing";
import { expect, onTestFinished, test } from "vitest";
import { pagedApi } from "../../examples/paged-api.ts";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";

const EXAMPLE = fileURLToPath(new URL("../../examples/paged-api.ts", import.meta.url));

/** With `flaky`, some requests are turned away, and some answers are cut off. */
async function mockApi({ flaky = false, pageSize = 150 } = {}) {
  const events: string[] = [];
  let requests = 0;
  const server = createServer((request, response) => {
    const after = new URLSearchParams(request.url.split("?")[1]).get("after");
    const from = after === null ? 0 : events.findIndex((event) => event.startsWith(`{"id":${after},`)) + 1;
    const body = `{"items":[${events.slice(from, from + pageSize)}],"has_more":${from + pageSize < events.length}}`;
    const turn = flaky ? ++requests % 11 : -1;
    if (turn === 0) response.writeHead(429, { "retry-after": "0" }).end();
    else if (turn === 6) response.write(body.slice(0, 20), () => response.destroy());
    else response.writeHead(after !== null && from === 0 ? 410 : 200).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  return { events, close, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test("the example passes the source suite", async () => {
  const { passed } = await checkSource({
    rewrites: true,
    async create({ format }) {
      const { events, url, close } = await mockApi();
      const append = (records: readonly string[]) => events.push(...records);
      return { source: () => pagedApi(url, format), append, rewrite: () => events.splice(0), close };
    },
  });
  expect(passed).toContain("conflict");
});

test("the example loads each event once, through kills and a flaky API", async () => {
  const [db, api] = await Promise.all([scratchDatabase(), mockApi({ flaky: true, pageSize: 20 })]);
  onTestFinished(api.close);
  const first = 2n ** 60n;
  const event = (i: number, type: string) => `{"id":${first + BigInt(i)},"type":${type},"at":"2024-01-01T00:00:00Z"}`;
  const grow = () => {
    for (let i = api.events.length, end = i + 200; i < end; i++)
      api.events.push(event(i, i === 599 ? '"\\ud800"' : '"click"'));
  };
  const args = ["run", EXAMPLE, "--checkpoint-every", "20ms"];
  // Each run has a new state folder.
  const options = { env: { API_URL: api.url, DATABASE_URL: db.url } };
  for (const _ of [1, 2]) {
    grow();
    const before = await db.count("events");
    const loader = startCli([...args, "--follow"], options);
    await until("more rows", async () => (await db.count("events")) > before);
    await loader.stop("SIGKILL");
  }
  grow();
  const last = await runCli(args, options);
  expect(last.code, last.stdout + last.stderr).toBe(3);
  const sums = `SELECT count(*)::int AS n, count(DISTINCT id)::int AS ids, max(id - ${first})::int AS last FROM events`;
  expect(await db.query(sums)).toEqual([{ n: 599, ids: 599, last: 598 }]);
  expect(await db.query("SELECT origin FROM onceflow.dead_letters")).toEqual([{ origin: "api:events@600" }]);
});

test("jsonItems gives the items of any array, however it is spaced", () => {
  const property = fc.property(fc.array(fc.jsonValue()), fc.jsonValue(), fc.nat(2), (items, other, space) => {
    const page = JSON.stringify({ before: other, data: { 'it"ems': items }, after: other }, null, space);
    expect(JSON.stringify(jsonItems(page, "data", 'it"ems').map((item) => JSON.parse(item)))).toBe(
      JSON.stringify(items),
    );
  });
  fc.assert(property);
  expect(jsonItems(" [ 9007199254740993, 1.50 ] ")).toEqual(["9007199254740993", "1.50"]);
  expect(() => jsonItems('{"items":null}', "items")).toThrow("no array at items");
  expect(() => jsonItems('{"items":["', "items")).toThrow("not JSON");
});

test.each([
  [{ records: ["{}"], cursor: undefined, more: false }, "no new cursor"],
  [{ records: ["{}"], cursor: null, more: false }, "cursor is null"],
  [{ records: ["{}"], cursor: 1n, more: false }, "not plain JSON"],
  [{ records: [{}], cursor: "1", more: false }, "neither text nor bytes"],
  [["{}"], "not { records, cursor, more }"],
])("a page that could lose or double records stops the run: %#", async (page, message) => {
  const source = pollingSource({ id: "api", format: json(t.record({})), poll: async () => page as never });
  const program = pipeline("p", (p) => void p.from(source).to(new MemorySink().table("t")));
  expect(await run(program, { state: scratchFolder() })).toMatchObject({
    error: { message: expect.stringContaining(message) },
  });
});
