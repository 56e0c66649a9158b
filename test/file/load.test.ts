import { expect, test } from "vitest";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { lines, scratchFile } from "./reader.ts";

test("a killed load resumes, with each record's file and line in its row or its dead letter", async () => {
  const db = await scratchDatabase();
  const path = scratchFile(`${lines(1, 299_999)}{broken\n${lines(300_001, 400_000)}`, "a.jsonl");
  const args = [
    "load",
    path,
    db.url,
    "--table",
    "t",
    "--metadata",
    "file",
    "--metadata",
    "line",
    "--checkpoint-every",
    "20ms",
  ];
  const first = startCli([...args, "--follow"]);
  await first.logged(({ event }) => event === "checkpoint");
  await first.stop("SIGKILL");
  expect([0, 3]).toContain((await runCli(args)).code);

  const audit =
    "SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids, bool_and(id = line AND file = 'a.jsonl') AS placed FROM t";
  expect(await db.query(audit)).toEqual([{ rows: 399_999, ids: 399_999, placed: true }]);
  expect(await db.query("SELECT origin, payload FROM onceflow.dead_letters")).toEqual([
    { origin: "a.jsonl:300000", payload: Buffer.from("{broken") },
  ]);
});
