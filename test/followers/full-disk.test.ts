import { appendFileSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pipeline, type RunEvent, run, status } from "../../src/index.ts";
import { SmallDisk } from "../../src/testing/chaos/servers/small-disk.ts";
import { MemorySink } from "../../src/testing/index.ts";
import { DuckFile } from "../duckdb/file.ts";
import { startCli } from "../support/cli.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { records, sourceOf } from "./setting.ts";

const SIZE = 48 * 2 ** 20;
const ALL = [...Array(2000).keys()];
const NO_ROOM = /No space left|ENOSPC/i;
const lacking = SmallDisk.unavailable();

test.skipIf(lacking)("a full disk under the ledger in the state folder is waited out", async () => {
  const disk = await SmallDisk.mount(SIZE);
  releaseAfterTest(() => disk.close());
  const [source, sink] = [sourceOf(...ALL.slice(0, 100), '"bad"'), new MemorySink({ role: "follower" })];
  source.batchSize = 1000;
  const program = pipeline("p", (p) => p.from(source).dedupe("once", ["id"]).to(sink.table("t")));
  const [state, stop, troubles] = [disk.path, new AbortController(), [] as string[]];
  const onEvent = (event: RunEvent) => event.kind === "recovering" && troubles.push(event.error.message);
  const running = run(program, { state, until: "follow", checkpointEvery: 20, signal: stop.signal, onEvent });
  await until("the first rows", () => sink.rows("t").length === 100);
  await disk.fill();
  source.append(records(...ALL));
  await until("three attempts", () => troubles.length >= 3);
  expect(troubles[0]).toMatch(NO_ROOM);
  await disk.free();
  await until("the other rows", () => sink.rows("t").length >= ALL.length);
  stop.abort();
  expect(await running).toMatchObject({ kind: "stopped" });
  source.append(records(...ALL));
  expect(await run(program, { state })).toMatchObject({ kind: "done" });
  expect(await status(program, { state })).toMatchObject({ deadLetters: { count: 1 } });
  expect(sink.rows("t").map(({ id }) => id)).toEqual(ALL);
});

test.skipIf(lacking)("a full disk under a DuckDB lead is waited out", async () => {
  const [input, small] = [join(scratchFolder(), "in.jsonl"), scratchFolder()];
  const write = (ids: number[]) => appendFileSync(input, `${records(...ids).join("\n")}\n`);
  write(ALL.slice(0, 100));
  // DuckDB goes by a file's real path, so the loader itself has to run where the disk is mounted.
  const mount = `mount -t tmpfs -o size=${SIZE} onceflow "$0" && exec "$@"`;
  const through = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, small];
  const flags = ["--table", "t", "--follow", "--checkpoint-every", "50ms", "--workers", "1"];
  const loader = startCli(["load", input, `duckdb:${small}/test.duckdb`, ...flags], { through });
  const inside = `/proc/${loader.child.pid}/root${small}`;
  const loaded = (rows: number) => loader.logged((line) => line.event === "checkpoint" && line.run.rows >= rows);
  const troubles = () => loader.logs.filter(({ event }) => event === "recovering");
  await loaded(100);
  expect(() => writeFileSync(join(inside, "ballast"), Buffer.alloc(SIZE))).toThrow(NO_ROOM);
  write(ALL.slice(100));
  await loader.logged(() => troubles().length >= 3);
  expect(troubles()[0].message).toMatch(NO_ROOM);
  rmSync(join(inside, "ballast"));
  await loaded(ALL.length);
  loader.child.kill("SIGSTOP");
  const copy = new DuckFile();
  cpSync(inside, copy.folder, { recursive: true });
  expect(await copy.rows("SELECT id FROM t ORDER BY id")).toEqual(ALL.map(String));
});
