import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Bench } from "../work.ts";

/** By this time, in milliseconds since 1970, so many records had been checkpointed. */
export interface Commit {
  readonly at: number;
  readonly records: number;
}

/** The share of the input that a steady stretch must cover. */
const STRETCH = 0.4;

/**
 * Every contender commits its group's offsets after each checkpoint. The broker's own log of those commits times them
 * all alike, and costs nothing while they run.
 */
export async function commitsOf({ brokers }: Bench, group: string, since: number): Promise<Commit[]> {
  const args = ["-C", "-b", brokers.join(), "-t", "__consumer_offsets", "-o", `s@${since}`, "-e", "-q"];
  const { stdout } = await promisify(execFile)(
    "kcat",
    [...args, "-X", "fetch.wait.max.ms=10", "-f", "%T %K %S\n%k%s"],
    {
      encoding: "buffer",
      maxBuffer: 1 << 28,
    },
  );
  const offsets = new Map<number, number>();
  const commits = new Map<number, number>();
  for (let start = 0; start < stdout.length; ) {
    const body = stdout.indexOf("\n", start) + 1;
    const [at, ...sizes] = stdout.toString("latin1", start, body).split(" ").map(Number);
    const [keySize, valueSize] = sizes.map((size) => Math.max(0, size));
    start = body + keySize + valueSize;
    // An offset's key is a version up to 1, the group, the topic and the partition. Its value is a version and the offset.
    const [key, value] = [stdout.subarray(body, body + keySize), stdout.subarray(body + keySize, start)];
    if (valueSize === 0 || key.readInt16BE(0) > 1 || key.toString("utf8", 4, 4 + key.readInt16BE(2)) !== group)
      continue;
    offsets.set(key.readInt32BE(keySize - 4), Number(value.readBigInt64BE(2)));
    commits.set(
      at,
      [...offsets.values()].reduce((sum, offset) => sum + offset),
    );
  }
  return [...commits].map(([at, records]) => ({ at, records }));
}

/**
 * Records a second in the fastest stretch between two commits that covers enough of the input. That leaves out a
 * contender's start, warm-up and ending, however long they take.
 */
export function steadyRate(commits: readonly Commit[], records: number): number {
  const rates = commits.flatMap((from) =>
    commits
      .filter((to) => to.records - from.records >= STRETCH * records && to.at > from.at)
      .map((to) => ((to.records - from.records) / (to.at - from.at)) * 1000),
  );
  return Math.max(...rates);
}
