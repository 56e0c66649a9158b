import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it } from "vitest";
import { http, json, pipeline, postgres, run, t } from "../../src/index.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

const RECORDS = 20_000;

it("a follower that is down holds the pipeline back, and the outbox empties when it returns", async () => {
  const db = await scratchDatabase();
  const received = new Map<string, number[]>();
  const seen = { down: true, refusals: 0 };
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    if (seen.down) seen.refusals++;
    else
      received.set(
        request.headers["idempotency-key"] as string,
        JSON.parse(body).map(({ row }) => row.id),
      );
    response.writeHead(seen.down ? 503 : 200).end();
  }).listen(0, "127.0.0.1");
  releaseAfterTest(() => server.close().closeAllConnections());
  await once(server, "listening");
  const ids = Array.from({ length: RECORDS }, (_, id) => id);
  const source = new MemorySource({
    format: json(t.record({ id: t.int32() })),
    batchSize: 100,
    records: ids.map((id) => `{"id":${id}}`),
  });
  const program = pipeline("p", (p) => {
    const rows = p.from(source);
    rows.to(postgres(db.url).table("t"));
    rows.to(http({ url: `http://127.0.0.1:${server.address().port}/`, name: "t", batch: 500 }));
  });
  let decoded = 0;
  const onEvent = (event) => {
    if (event.kind === "progress") decoded = Math.max(decoded, event.records);
  };
  const ended = run(program, { state: scratchFolder(), workers: 1, checkpointBytes: 8192, onEvent });
  const stored = () =>
    db.query("SELECT (SELECT count(*)::int FROM t) AS rows, sum(length(bytes))::int AS bytes FROM onceflow.outbox");

  await until("a refusal", () => seen.refusals > 0);
  const [held] = await stored();
  await until("more refusals", () => seen.refusals > 4);
  expect(await stored()).toEqual([held]);
  expect(held.bytes).toBeGreaterThan(0);
  // One checkpoint is decided, and one more may be full.
  expect(Math.max(held.rows, decoded)).toBeLessThan(RECORDS / 8);

  seen.down = false;
  expect(await ended).toMatchObject({ kind: "done" });
  expect(await stored()).toEqual([{ rows: RECORDS, bytes: null }]);
  expect([...received.values()].flat().sort((a, b) => a - b)).toEqual(ids);
});
