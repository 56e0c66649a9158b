import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { withAdmin } from "../topics.ts";
import type { Bench } from "../work.ts";
import type { Watched } from "./process.ts";

/** By this time, in milliseconds since 1970, so many records had been checkpointed. */
export interface Commit {
  readonly at: number;
  readonly records: number;
}

/** The share of the input that a steady stretch must cover. */
const STRETCH = 0.4;
/** In milliseconds. On a small input, commits that waited in a queue would otherwise make any rate. */
const SHORTEST = 1000;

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
  const commits: Commit[] = [];
  const round = new Set<number>();
  for (let start = 0; start < stdout.length; ) {
    const body = stdout.indexOf("\n", start) + 1;
    const [at, ...sizes] = stdout.toString("latin1", start, body).split(" ").map(Number);
    const [keySize, valueSize] = sizes.map((size) => Math.max(0, size));
    start = body + keySize + valueSize;
    // An offset's key is a version up to 1, the group, the topic and the partition. Its value is a version and the offset.
    const [key, value] = [stdout.subarray(body, body + keySize), stdout.subarray(body + keySize, start)];
    if (valueSize === 0 || key.readInt16BE(0) > 1 || key.toString("utf8", 4, 4 + key.readInt16BE(2)) !== group)
      continue;
    const partition = key.readInt32BE(keySize - 4);
    offsets.set(partition, Number(value.readBigInt64BE(2)));
    // Tasks commit the partitions of one checkpoint separately. The next begins when a partition comes again.
    if (round.has(partition)) round.clear();
    if (round.size > 0) commits.pop();
    round.add(partition);
    commits.push({ at, records: [...offsets.values()].reduce((sum, offset) => sum + offset) });
  }
  return commits;
}

/** Waits until the number of records that a program has checkpointed passes a test. */
export async function untilOffsets(
  bench: Bench,
  running: Watched,
  groupId: string,
  test: (records: number) => boolean | Promise<boolean>,
  every = 200,
): Promise<void> {
  await withAdmin(bench, (admin) => {
    const passes = async () => {
      const partitions = (await admin.fetchOffsets({ groupId })).flatMap(({ partitions }) => partitions);
      return test(partitions.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0));
    };
    return running.until("its last offsets", passes, every);
  });
}

/**
 * Records a second in the fastest stretch between two commits that covers enough of the input. That leaves out a
 * contender's start, warm-up and ending, however long they take.
 */
export function steadyRate(commits: readonly Commit[], records: number): number {
  const rates = commits.flatMap((from) =>
    commits
      .filter((to) => to.records - from.records >= STRETCH * records && to.at - from.at >= SHORTEST)
      .map((to) => ((to.records - from.records) / (to.at - from.at)) * 1000),
  );
  return Math.max(...rates);
}
