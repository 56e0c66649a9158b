import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratchFile } from "../file/reader.ts";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";

test("a killed CSV load resumes, and a late value widens its column", async () => {
  const db = await scratchDatabase();
  const rows = Array.from({ length: 120_000 }, (_, i) => `${i + 1};${i % 90},5;"a;\r\n${i + 1}";${i % 7}\r\n`).join("");
  const path = scratchFile(`\ufeffOrders\r\nid;price;note;code\r\n${rows}ragged\r\n0;;"";007`, "a.csv");
  const args = ["load", path, db.url, "--table", "t", "--checkpoint-every", "20ms"];
  const first = startCli([...args, "--follow"]);
  await first.logged(({ event }) => event === "checkpoint");
  await first.stop("SIGKILL");
  expect([0, 3]).toContain((await runCli(args)).code);

  const audit = `SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids,
    bool_and(price = (id - 1) % 90 + 0.5 AND note = E'a;\\r\\n' || id AND code = ((id - 1) % 7)::text) AS exact
    FROM t WHERE id > 0`;
  expect(await db.query(audit)).toEqual([{ rows: 120_000, ids: 120_000, exact: true }]);
  expect(await db.query("SELECT price, note, code FROM t WHERE id = 0")).toEqual([
    { price: null, note: "", code: "007" },
  ]);
  expect(await db.query("SELECT origin, payload FROM onceflow.dead_letters")).toEqual([
    { origin: "a.csv:240003", payload: Buffer.from("ragged") },
  ]);
});

test("a Parquet file makes a table of its own types", async () => {
  const db = await scratchDatabase();
  const path = fileURLToPath(new URL("parquet/scalars.parquet", import.meta.url));
  expect(await runCli(["load", path, db.url, "--table", "t"])).toMatchObject({ code: 0 });
  const last = `SELECT concat_ws(' ', i64, u64, f32, d9, t_ms, us AT TIME ZONE 'UTC', wall, pg_typeof(i8), pg_typeof(bin)) AS row
    FROM t WHERE i8 = 127`;
  expect(await db.query(last)).toEqual([
    {
      row: "9007199254740993 18446744073709551615 -Infinity 1234567.80 23:59:59.999 9999-12-31 23:59:59.999999 2024-01-31 10:00:00.123456 integer bytea",
    },
  ]);
  expect(await db.count("t")).toBe(3);
});
