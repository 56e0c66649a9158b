import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

export interface Measure {
  /** From spawn to exit. */
  readonly seconds: number;
  /** Of the process and all its threads, and not of the servers. */
  readonly cpuSeconds: number;
  readonly peakMB: number;
}

function profiling(): string[] {
  const folder = process.env.BENCH_PROFILE;
  return folder ? ["--cpu-prof", `--cpu-prof-dir=${folder}`] : [];
}

/** Runs a Node.js program, given by its path from this folder, to its end, with the `expected` exit code. */
export async function measure(
  program: string,
  args: readonly string[],
  env?: Record<string, string>,
  expected = 0,
): Promise<Measure> {
  const [usage, main] = ["usage.cjs", program].map((path) => fileURLToPath(new URL(path, import.meta.url)));
  const began = performance.now();
  const child = spawn(process.execPath, [...profiling(), "--require", usage, main, ...args], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const output = Promise.all(child.stdio.slice(1).map((stream) => text(stream as Readable)));
  const [code, signal] = await once(child, "exit");
  const seconds = (performance.now() - began) / 1000;
  process.off("exit", kill);
  const [stdout, stderr, used] = await output;
  if (code !== expected) throw new Error(`${program} ended with ${signal ?? code}:\n${(stdout + stderr).slice(-4000)}`);
  return { seconds, ...JSON.parse(used) };
}

export function describe({ seconds, cpuSeconds, peakMB }: Measure): string {
  return `${seconds.toFixed(2)} s, ${cpuSeconds.toFixed(2)} CPU s, ${peakMB.toFixed(0)} MB`;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Median times and the highest peak. */
export function summarize(measures: readonly Measure[]): Measure {
  return {
    seconds: median(measures.map(({ seconds }) => seconds)),
    cpuSeconds: median(measures.map(({ cpuSeconds }) => cpuSeconds)),
    peakMB: Math.max(...measures.map(({ peakMB }) => peakMB)),
  };
}
