import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { lines, workspace } from "../cli/workspace.ts";
import { until } from "../support/poll.ts";

test("letters are listed, shown, exported, corrected, replayed and discarded, and reach the terminal as text", async () => {
  const { cwd, db, load, run } = await workspace({ "in.jsonl": `{"id":1}\n{"id":"two"}\n\x1b]0;x\x07\x9b\n` });
  await db.query("CREATE TABLE t (id int)");
  await run("load", ...load, "--max-rejected", "1");
  const letters = (command: string, ...more: string[]) => run("dead-letters", command, ...load, ...more);
  const [listed, shown, preview] = await Promise.all([
    letters("list", "--limit", "1"),
    letters("show", "--id", "2"),
    letters("discard"),
  ]);
  expect(listed.stdout).toMatch(/^1 .* in\.jsonl:2 .*\n.*\n {4}\{"id":"two"\}\nThere are more: add --after 1,/);
  expect(shown.stdout).toContain("\\u001b]0;x\\u0007\\u009b");
  expect([preview.code, preview.stdout]).toEqual([
    1,
    expect.stringContaining("onceflow dead-letters discard in.jsonl"),
  ]);

  await letters("export", "--out", "letters.csv");
  const path = join(cwd, "letters.csv");
  writeFileSync(path, readFileSync(path, "utf8").replace('""two""}', "2}"));
  const replayed = await letters("replay", "--from", "letters.csv");
  expect([replayed.code, replayed.stdout]).toEqual([
    3,
    expect.stringContaining("1 dead letter replayed, 1 refused again."),
  ]);
  expect((await letters("discard", "--yes")).code).toBe(0);
  expect([await db.query("SELECT id FROM t ORDER BY 1"), await db.count("onceflow.dead_letters")]).toEqual([
    [{ id: 1 }, { id: 2 }],
    0,
  ]);
});

test("a replay that is killed in the middle of its transactions loads each letter once", async () => {
  const total = 16_000;
  const { db, load, run, start } = await workspace({
    "in.jsonl": lines(...Array.from({ length: total }, (_, id) => ({ id }))),
  });
  await db.query("CREATE TABLE t (id int CONSTRAINT none CHECK (id < 0))");
  await run("load", ...load, "--max-rejected", "1");
  // The second page waits while its rows go in, and the third when they are in and its letters have been deleted.
  // Each waits only the first time, until the next run evicts its backend.
  await db.query(`ALTER TABLE t DROP CONSTRAINT none;
    CREATE SEQUENCE calls;
    CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
      AS $$BEGIN PERFORM pg_sleep(60 * (nextval('public.calls') % 2)); RETURN NEW; END$$;
    CREATE TRIGGER slow BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 9999) EXECUTE FUNCTION slow();
    CREATE TRIGGER slow AFTER DELETE ON onceflow.dead_letters
      FOR EACH ROW WHEN (OLD.origin = 'in.jsonl:15000') EXECUTE FUNCTION slow()`);
  const balance = `SELECT count(*)::int AS loaded, count(DISTINCT id)::int AS distinct,
    (SELECT count(*)::int FROM onceflow.dead_letters) AS letters FROM t`;
  const sleeping =
    "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep' AND (query ~ 'dead_letters') = $1";
  for (const [command, deleting] of [
    [["dead-letters", "replay"], false],
    [["load"], true],
  ] as const) {
    const killed = start(...command, ...load);
    await until("the slow statement", async () => (await db.query(sleeping, [deleting])).length);
    expect((await killed.stop("SIGKILL")).signal).toBe("SIGKILL");
    const [{ loaded, distinct, letters }] = await db.query(balance);
    expect([loaded > 0, letters > 0, distinct, loaded + letters]).toEqual([true, true, loaded, total]);
  }
  expect((await run("load", ...load)).code).toBe(0);
  expect(await db.query(balance)).toEqual([{ loaded: total, distinct: total, letters: 0 }]);
});
