import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import {
  type ActionContext,
  type Actions,
  clearWorkflow,
  runWorkflow,
  type WorkflowOptions,
  workflow,
} from "../../src/index.ts";
import { scratchDatabase } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";

type Did = (name: string, failures?: number) => (context: ActionContext) => void;

/** `did` makes a function that logs its name, and throws in its first `failures` calls. */
function trial(declare: (w: Actions, did: Did) => void) {
  const state = scratchFolder();
  const log: string[] = [];
  const did: Did =
    (name, failures = 0) =>
    ({ branch }) => {
      log.push(branch ? `${name}:${branch}` : name);
      if (log.filter((one) => one === name).length <= failures && failures > 0) throw new Error(`${name} broke.`);
    };
  const program = workflow("trial", (w) => declare(w, did));
  return { state, log, program, run: (options?: WorkflowOptions) => runWorkflow(program, { state, ...options }) };
}

test("edges choose what runs after a failure, and a run that has ended is followed by a new one", async () => {
  const seen: ActionContext[] = [];
  const { log, run } = trial((w, did) => {
    w.call("a", did("a"));
    w.call("early alarm", did("early alarm"), { on: "failure" });
    w.call("b", did("b", 1));
    w.call("c", did("c"));
    w.call("alarm", (context) => seen.push(context), { on: "failure" });
    w.call("tidy", (context) => seen.push(context), { on: "always" });
  });
  const failure = { action: "b", message: expect.stringContaining("b broke.") };
  const first = await run();
  expect(first).toMatchObject({ kind: "failed", failure });
  expect(first.actions.map(({ state }) => state).join()).toBe("completed,skipped,failed,skipped,completed,completed");
  expect(await run()).toMatchObject({ kind: "done" });
  expect(log).toEqual(["a", "b", "a", "b", "c"]);
  expect(seen.map((context) => context.failure)).toEqual([failure, failure, undefined]);
  expect(seen[2].key).not.toBe(seen[1].key);
  expect(await run({ retry: true })).toMatchObject({ error: { code: "NOTHING_TO_RETRY" } });
});

test("a retry of a run or of a group repeats what failed and its handlers, and nothing that succeeded", async () => {
  const child = workflow("child", (w, did: Did) => {
    w.call("a", did("a"));
    w.call("b", did("b", 1));
    w.call("fallback", did("fallback"), { on: "failure", recovers: true });
    w.call("c", did("c", 3));
    w.call("tidy", did("tidy"), { on: "always" });
  });
  const { log, run } = trial((w, did) => {
    w.workflow("child", child, { params: did, retries: 1, retryDelay: "1ms" });
    w.call("d", did("d"));
  });
  expect(await run()).toMatchObject({ kind: "failed", failure: { action: "child/c" } });
  expect(await run({ retry: true })).toMatchObject({ kind: "done" });
  expect(log.join(" ")).toBe("a b fallback c tidy c tidy c tidy c tidy d");
});

test("branches keep to their limit and all end, then the next action runs once, or on request for each", async () => {
  let [running, most] = [0, 0];
  const busy = async () => {
    most = Math.max(most, ++running);
    await sleep(20);
    running--;
  };
  const { log, run } = trial((w, did) => {
    w.parallel(
      "all",
      (w) => {
        w.call("bad", did("bad", 1));
        for (const name of ["x", "y"]) w.call(name, busy);
        w.sequence("z", (w) => {
          w.call("first", busy);
          w.call("second", did("second"));
        });
      },
      { limit: 2 },
    );
    w.call("each", did("each"), { perBranch: true });
    w.call("sorry", did("sorry"), { perBranch: true, on: "failure" });
    w.call("after", (context) => did(`after ${running}`)(context), { on: "always" });
  });
  expect(await run()).toMatchObject({ kind: "failed", failure: { action: "all/bad" } });
  expect(most).toBe(2);
  expect(log).toEqual(["bad", "sorry:bad", "each:x", "each:y", "second", "each:z", "after 0"]);
});

test("a stopped run resumes with the same key, and takes no failure branch; a second copy is refused", async () => {
  const stop = new AbortController();
  const keys: string[] = [];
  let other: unknown;
  const tried = trial((w, did) => {
    w.call("a", did("a"));
    w.call("b", async ({ key }) => {
      if (keys.push(key) > 1) return;
      other = await tried.run();
      stop.abort();
      await new Promise(() => {});
    });
    w.call("alarm", did("alarm"), { on: "failure" });
  });
  expect(await tried.run({ signal: stop.signal })).toMatchObject({ kind: "stopped" });
  expect(other).toMatchObject({ error: { code: "ALREADY_RUNNING" } });
  expect(await tried.run()).toMatchObject({ kind: "done" });
  expect([tried.log, keys]).toEqual([["a"], [keys[0], keys[0]]]);
});

test("a command gets its words as they are, and a timeout ends it with its children", async () => {
  const cwd = scratchFolder();
  const { run } = trial((w) => {
    w.command("slow", ["sh", "-c", "sleep 30 & echo $! >> pids; wait"], {
      cwd,
      timeout: "300ms",
      retries: 1,
      retryDelay: "1ms",
    });
    w.command("tell", ["sh", "-c", 'echo "$1 $ONCEFLOW_FAILURE" > told; exit 7', "sh", "$(a); b"], {
      cwd,
      on: "failure",
    });
    w.command("missing", ["no-such-program", "secret"], { on: "always" });
  });
  const { actions } = await run();
  expect(actions.map(({ error, failures }) => [error, failures])).toEqual([
    ["slow took over 300ms.", 2],
    ["sh exited with code 7.", 1],
    ["Cannot start no-such-program: spawn no-such-program ENOENT.", 1],
  ]);
  expect(readFileSync(join(cwd, "told"), "utf8")).toBe("$(a); b slow took over 300ms.\n");
  const isAlive = (pid: string) =>
    existsSync(`/proc/${pid}`) && !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  await until("the children's end", () => !readFileSync(join(cwd, "pids"), "utf8").trim().split("\n").some(isAlive));
});

test("a command is told of a failure however long its message is", async () => {
  const { run } = trial((w) => {
    w.call("fetch", () => Promise.reject(new Error("no good ".repeat(20_000))));
    w.command("tell", ["sh", "-c", 'test -n "$ONCEFLOW_FAILURE"'], { on: "failure" });
  });
  expect((await run()).actions.map(({ state }) => state)).toEqual(["failed", "completed"]);
});

test("SQL is all or nothing, cannot commit by itself, and is ended on the server by a timeout", async () => {
  const db = await scratchDatabase();
  await db.query("CREATE TABLE log (what text)");
  const always = { on: "always" } as const;
  const { run } = trial((w) => {
    w.sql("half", db.url, "INSERT INTO log VALUES ('half'); SELECT 1 / 0");
    w.sql("commits", db.url, "INSERT INTO log VALUES ('early'); COMMIT", always);
    w.sql("slow", db.url, "LOCK log; SELECT pg_sleep(60)", { ...always, timeout: "500ms" });
    w.sql("quotes", db.url, "INSERT INTO log VALUES ($$it's \\$$) -- last", { ...always, timeout: "20s" });
    w.sql("values", db.url, "INSERT INTO log VALUES ($1)", { ...always, values: ["'; --"] });
  });
  expect((await run()).actions.map(({ error }) => error)).toEqual([
    expect.stringContaining("division by zero"),
    expect.stringContaining("Leave out BEGIN, COMMIT"),
    "slow took over 500ms.",
    undefined,
    undefined,
  ]);
  expect(await db.query("SELECT * FROM log")).toEqual([{ what: "it's \\" }, { what: "'; --" }]);
});

test("a damaged journal stops the workflow until it is cleared", async () => {
  const { state, program, run, log } = trial((w, did) => w.call("a", did("a")));
  await run();
  const path = join(state, readdirSync(state)[0], "workflow/journal.json");
  writeFileSync(path, readFileSync(path, "utf8").replace("completed", "running"));
  expect(await run()).toMatchObject({ error: { code: "JOURNAL_DAMAGED" } });
  await clearWorkflow(program, { state });
  await run();
  expect(log).toEqual(["a", "a"]);
});

const noop = () => {};

test.for<[string, (w: Actions) => unknown]>([
  ["Two actions are named", (w) => [w.call("a", noop), w.call("a", noop)]],
  ["straight after parallel", (w) => w.call("a", noop, { perBranch: true })],
  ["Nothing comes before the branch", (w) => w.parallel("p", (w) => w.call("a", noop, { on: "failure" }))],
  ["whole number from 1", (w) => w.parallel("p", noop, { limit: 0 })],
  ["not a duration", (w) => w.call("a", noop, { timeout: "5" })],
  ["a program and its arguments", (w) => w.command("a", "ls -l" as never)],
  ["is async", async () => {}],
])("a mistake is refused before anything runs: %s", async ([message, declare]) => {
  const outcome = await runWorkflow(workflow("wrong", declare), { state: scratchFolder() });
  expect(outcome).toMatchObject({
    kind: "failed",
    error: { kind: "usage", message: expect.stringContaining(message) },
  });
});
