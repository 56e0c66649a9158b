import { runInNewContext } from "node:vm";
import { onTestFinished, test } from "vitest";

/** `FUZZ=50` tries fifty times as many inputs, and prints what became of them. */
const LENGTH = Number(process.env.FUZZ ?? 1);
export const SEED = Number(process.env.SEED ?? 20_240_131);
export const LONG = { timeout: 60_000 * LENGTH };

export const rounds = (usual: number) => Math.ceil(usual * LENGTH);

/** A whole number from 0 up to, and without, `below`. */
export type Pick = (below: number) => number;

export function picker(seed = SEED): Pick {
  let state = 1 + (Math.abs(seed) % (2 ** 31 - 2));
  return (below) => {
    state = (state * 48_271) % (2 ** 31 - 1);
    return state % below;
  };
}

export const oneOf = <T>(pick: Pick, choices: readonly T[]): T => choices[pick(choices.length)];

/** The edges of lengths and counts: fixed-width in both byte orders, and as varints. */
export const BINARY = [
  ...["00", "01", "02", "7f", "80", "ff", "00000000", "ffffffff", "7fffffff", "ffffff7f", "80000000", "00000080"],
  ...["feffffff07", "feffffff0f", "ffffffff0f", "8080808010", "feffffffffffffffff01", "80808080808080808080"],
].map((hex) => Buffer.from(hex, "hex"));

/** Characters of `latin1` stand for bytes. */
export const tokens = (...latin1: string[]) => latin1.map((token) => Buffer.from(token, "latin1"));

function mutateOnce(bytes: Buffer, pick: Pick, words: readonly Uint8Array[]): Buffer {
  const at = pick(bytes.length + 1);
  const put = (part: Uint8Array, dropped: number) =>
    Buffer.concat([bytes.subarray(0, at), part, bytes.subarray(at + dropped)]);
  const word = oneOf(pick, words);
  const from = pick(bytes.length + 1);
  const changes = [
    () => put(word, 0),
    () => put(word, 1),
    () => put(word, word.length),
    () => put(Buffer.of(bytes[at] ^ (1 << pick(8))), 1),
    () => put(Buffer.of(bytes[at] + (pick(2) ? 1 : -1)), 1),
    () => put(Buffer.of(), 1 + pick(2) * pick(8)),
    () => put(bytes.subarray(from, from + 1 + pick(24)), pick(2) * pick(24)),
    () => bytes.subarray(0, at),
  ];
  return oneOf(pick, changes)();
}

/** A copy with one change, or now and then several. It always differs. */
export function mutate(original: Uint8Array, pick: Pick, words: readonly Uint8Array[] = BINARY): Buffer {
  let bytes: Buffer = Buffer.from(original);
  do bytes = mutateOnce(bytes, pick, words);
  while (pick(4) === 0 || bytes.equals(original));
  return bytes;
}

/** A test that fails if it does not return. A test's own timeout cannot end a loop. */
export function loopProofTest(name: string, body: () => void): void {
  test(name, LONG, () => runInNewContext("body()", { body }, LONG));
}

/** Counts a test's outcomes, so that it can demand some of each. */
export function tally<Outcome extends string>(...outcomes: Outcome[]): Record<Outcome, number> {
  const counts = Object.fromEntries(outcomes.map((outcome) => [outcome, 0])) as Record<Outcome, number>;
  onTestFinished(({ task }) => {
    if (LENGTH > 1) process.stdout.write(`${task.name} (seed ${SEED}): ${JSON.stringify(counts)}\n`);
  });
  return counts;
}
