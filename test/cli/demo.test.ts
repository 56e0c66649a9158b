import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { type CliProcess, startCli } from "../support/cli.ts";
import { until } from "../support/poll.ts";

function processes(): { pid: number; parent: number; command: string }[] {
  const listing = execFileSync("ps", ["-A", "-ww", "-o", "pid=,ppid=,stat=,args="], { encoding: "utf8" });
  return [...listing.matchAll(/^ *(\d+) +(\d+) +[^Z ]\S* +(.*)$/gm)].map(([, pid, parent, command]) => ({
    pid: Number(pid),
    parent: Number(parent),
    command,
  }));
}

/** Waits until the demo has a loader at work, and gives a function that lists what then remains of all it made. */
async function watch(demo: CliProcess): Promise<() => unknown[]> {
  const children = await until("a loader", () => {
    const found = processes().filter(({ parent }) => parent === demo.child.pid);
    return found.some(({ command }) => command.includes("--follow")) ? found : undefined;
  });
  const named = children.flatMap(({ command }) => command.match(/\/\S*\/onceflow-(postgresql|loader)-\w+/) ?? []);
  const folders = [...new Set(named.filter((path) => path.startsWith("/")))];
  expect(folders.filter((folder) => existsSync(folder)).length).toBe(2);
  const isLeft = ({ pid, command }: { pid: number; command: string }) =>
    children.some((child) => child.pid === pid) || folders.some((folder) => command.includes(folder));
  return () => [...processes().filter(isLeft), ...folders.filter((folder) => existsSync(folder))];
}

test("kills three loaders that are behind, counts each order once, and leaves nothing", {
  timeout: 180_000,
}, async () => {
  const demo = startCli(["demo"]);
  const remains = await watch(demo);
  const { code, stdout, stderr } = await demo.ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const plain = stdout.replaceAll(",", "");
  const kills = [...plain.matchAll(/SIGKILL +(\d+) of (\d+)/g)];
  expect(kills.map(([, loaded, placed]) => Number(loaded) > 0 && Number(loaded) < Number(placed))).toEqual([
    true,
    true,
    true,
  ]);
  expect(plain).toMatch(/in +([1-9]\d+)\n +out +\1\n +lost +0\n +duplicated +0\n/);
  expect(remains()).toEqual([]);
});

test("Ctrl-C leaves nothing", async () => {
  const demo = startCli(["demo"]);
  const remains = await watch(demo);
  expect(await demo.stop("SIGINT")).toMatchObject({ code: 0, stdout: expect.stringContaining("Stopped") });
  expect(remains()).toEqual([]);
});

test("nor does a kill of the demo itself", async () => {
  const demo = startCli(["demo"]);
  const remains = await watch(demo);
  await demo.stop("SIGKILL");
  await expect.poll(remains, { timeout: 30_000, interval: 250 }).toEqual([]);
});
