import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type ChaosOptions, ChaosServers, chaos, type FaultName, reportText } from "onceflow/testing";
import { afterAll, describe, expect, test } from "vitest";
import { shellQuoted } from "../../src/cli/text.ts";
import { SEED } from "../chaos/cases.ts";
import { CLI } from "../support/cli.ts";
import { lacks } from "../support/programs.ts";
import { scratchFolder } from "../support/scratch.ts";

const ORDERS = 200_000;
const KILLS = 20;
const FAULTS: FaultName[] = [
  ...Array(KILLS).fill("kill"),
  "delete-state",
  "crash-postgres",
  "restart-broker",
  "freeze",
];

const AUDIT = `
  SELECT count(*)::int AS rows, count(DISTINCT id)::int AS orders, min(id)::int AS first, max(id)::int AS last,
    count(*) FILTER (WHERE (cents, note) IS DISTINCT FROM (id * 37 % 10000, 'order ' || id))::int AS altered,
    (SELECT count(*)::int FROM onceflow.dead_letters) AS refused
  FROM orders`;

const servers = new ChaosServers();
afterAll(() => servers.close());

/** Besides the harness's own audit, the table is held against the orders that were made, which are numbered from 1. */
async function survive(subject: ChaosOptions, ordersAmong: (records: number) => number) {
  let audit: unknown;
  const report = await chaos({
    records: ORDERS,
    ...subject,
    faults: FAULTS,
    partitions: 4,
    rate: 4000,
    servers,
    seed: SEED,
    atEnd: {
      async audit({ query }) {
        audit = await query(AUDIT);
      },
    },
  });
  process.stdout.write(`${reportText(report)}\n`);

  expect(report.problems).toEqual([]);
  const fired = report.faults.filter(({ fired }) => fired);
  expect(fired.map(({ kind }) => kind).sort()).toEqual(FAULTS.toSorted());
  expect(report.restarts).toBe(0);
  const orders = ordersAmong(report.records);
  expect(orders).toBeGreaterThanOrEqual(ORDERS);
  expect(audit).toEqual([{ rows: orders, orders, first: 1, last: orders, altered: 0, refused: 0 }]);
  expect(report.offsets).toHaveLength(4);
  expect(report.offsets.filter(({ committed, end }) => committed !== end || end === 0)).toEqual([]);
  expect(report.offsetMoves).toBeGreaterThan(KILLS / 2);
  return { records: report.records, proofs: Object.fromEntries(fired.map(({ kind, proof }) => [kind, proof])) };
}

describe.skipIf(lacks("java", "mvn"))(`under faults, with SEED=${SEED}`, { timeout: 900_000 }, () => {
  test("onceflow load puts each order once into a table with no key", async () => {
    const log = join(scratchFolder(), "log");
    const [node, cli, logged] = [process.execPath, CLI, log].map(shellQuoted);
    // Checkpoints follow each other closely, so that a kill is likely to meet one.
    const command = `exec ${node} ${cli} load "kafka://$KAFKA_BROKERS/$TOPIC" "$DATABASE_URL" --table "$TABLE" \
      --group "$GROUP" --state "$STATE_DIR" --checkpoint-every 40ms 2>> ${logged}`;
    const { proofs } = await survive({ command }, (records) => records);

    expect(proofs.freeze).toContain("the woken copy ended with exit code 4");
    const lines = readFileSync(log, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    // One start after the state folder was deleted, and one beside the frozen copy, which held its lock.
    expect(lines.filter(({ state }) => state === "rebuilt").length).toBeGreaterThanOrEqual(2);
    const setbacks = lines.flatMap(({ event, code }) => (event === "recovering" ? code.split("_")[0] : []));
    expect(setbacks).toEqual(expect.arrayContaining(["KAFKA", "POSTGRES"]));
    expect(lines.at(-1)).toMatchObject({ event: "summary", exitCode: 0 });
  });

  test("dedupe over input with repeats does too", async () => {
    let last = 0;
    const { records, proofs } = await survive(
      {
        pipeline: new URL("dedupe-pipeline.ts", import.meta.url),
        setup: "CREATE TABLE orders (id bigint, cents int, note text)",
        // A repeat may be of any earlier order and in any partition, so only state that survived can know it.
        input(index, random) {
          const id = index % 5 === 4 ? 1 + Math.floor(random() * last) : ++last;
          return { id, cents: (id * 37) % 10_000, note: `order ${id}` };
        },
        records: (ORDERS * 5) / 4,
        malformedEvery: 0,
      },
      () => last,
    );

    expect(records - last).toBeGreaterThan(ORDERS / 10);
    expect(proofs["delete-state"]).toContain("rebuilt from the lead");
    expect(proofs.freeze).toContain("the woken copy ended as replaced");
  });
});
