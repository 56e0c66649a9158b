import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";

const pathOf = (name: string) => fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));

/** Runs an example on two worker threads into a new database, and gives a way to ask it for rows as text. */
async function runExample(name: string, flags: string[] = [], env = {}) {
  const db = await scratchDatabase();
  const result = await runCli(["run", pathOf(name), "--workers", "2", ...flags], {
    env: { DATABASE_URL: db.url, ...env },
  });
  expect(result.code, result.stdout + result.stderr).toBe(0);
  return async (sql: string) => (await db.query(sql)).map((row) => Object.values(row).join(" "));
}

test.skipIf(lacksKafka())("sales.ts loads orders, and the minutes that have closed", async () => {
  const topic = await scratchTopic();
  await topic.produce(readFileSync(pathOf("data/orders.jsonl"), "utf8").trim().split("\n"));
  const rows = await runExample("sales.ts", ["--until-end"], { ORDERS_TOPIC: topic.name });
  expect(await rows("SELECT id, bulk FROM orders ORDER BY id")).toEqual([
    "1 false",
    "2 true",
    "4 false",
    "5 false",
    "6 false",
  ]);
  const minute = "to_char(window_start AT TIME ZONE 'UTC', 'HH24:MI')";
  expect(await rows(`SELECT ${minute}, sku, orders, units FROM sales_per_minute ORDER BY 1, 2`)).toEqual([
    "10:00 jam 1 12",
    "10:00 tea 2 5",
    "10:01 tea 1 1",
  ]);
});

test("order-lines.ts loads the lines, and a total for every basket", async () => {
  const rows = await runExample("order-lines.ts");
  expect(await rows("SELECT basket, line, total FROM basket_lines ORDER BY 1, 2")).toEqual([
    "1 0 700",
    "1 2 199",
    "3 0 1260",
  ]);
  expect(await rows("SELECT id, total FROM baskets ORDER BY id")).toEqual(["1 899", "2 0", "3 1260"]);
});

test("first-contacts.ts keeps a state for each use of its sub-flow", async () => {
  const rows = await runExample("first-contacts.ts");
  expect(await rows("SELECT id FROM first_sent ORDER BY id")).toEqual(["1", "3"]);
  expect(await rows("SELECT id FROM first_received ORDER BY id")).toEqual(["1", "2"]);
});
