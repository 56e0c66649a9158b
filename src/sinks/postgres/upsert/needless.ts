import { viewOf } from "../../../data/buffers.ts";
import { COUNT_BYTES, type Numbered } from "../encoder/recipe.ts";

/** What a field of a change must have in common with that of its key's next change, for the first to be dropped. */
export const [FREE, NULLNESS, SAME, KEY, RISING] = [0, 1, 2, 3, 4];

/** How to find the encoded changes that the next change of their key makes needless. */
export interface Thinning {
  /** For each field of a row. One that is `RISING` is a signed integer. */
  readonly roles: readonly number[];
  /** The first field is the kind of change. */
  readonly changing: boolean;
  /** No longer row is dropped. */
  readonly longest: number;
}

/** Where the keys outnumber these, fewer changes are dropped. */
const MOST_SLOTS = 2 ** 18;
const MOST_PROBES = 4;
/** A slot holds a key's hash, and the chunk, counted from 1, and the row of its last change. */
const SLOT_WORDS = 3;

/** Goes through the chunk at `index`, flags the changes that its own make needless, and counts those. */
type Scan = (
  index: number,
  views: readonly DataView[],
  starts: readonly Uint32Array[],
  flags: readonly Uint8Array[],
  slots: Int32Array,
  shift: number,
  longest: number,
) => number;

function mix(hash: number, word: number): number {
  const mixed = Math.imul(hash ^ word, 0x9e3779b1) + 1;
  return mixed ^ (mixed >>> 15);
}

function hashed(hash: number, view: DataView, at: number, size: number): number {
  const end = at + size;
  for (; at + 4 <= end; at += 4) hash = mix(hash, view.getInt32(at));
  for (; at < end; at++) hash = mix(hash, view.getUint8(at));
  return hash;
}

/** Negative if the first is the lower, as a signed integer, and 0 if the two are the same. */
function compare(view: DataView, at: number, other: DataView, from: number, size: number): number {
  let i = 0;
  while (i + 4 <= size && view.getInt32(at + i, true) === other.getInt32(from + i, true)) i += 4;
  while (i < size && view.getUint8(at + i) === other.getUint8(from + i)) i++;
  if (i >= size) return 0;
  return i === 0 ? view.getInt8(at) - other.getInt8(from) : view.getUint8(at + i) - other.getUint8(from + i);
}

/** The sizes that are spelled out let the processor go on to the next field before it has read this one's. */
const skip = (cursor: string, size: string) =>
  `if (${size} === 4) ${cursor} += 8; else if (${size} === 8) ${cursor} += 12; else ${cursor} += ${size} > 0 ? ${size} + 4 : 4;`;

function readField(role: number, i: number): string {
  const hash = `hash = size${i} === 4 ? mix(hash, view.getInt32(at${i})) : hashed(hash, view, at${i}, size${i});`;
  return `const size${i} = view.getInt32(at), at${i} = at + 4; ${role === KEY ? hash : ""} ${skip("at", `size${i}`)}`;
}

/** Goes on to the next row if the field of the key's last change stands in the way. */
function testField(role: number, i: number): string {
  const order = `compare(view, at${i}, old, from + 4, size)`;
  const differs = `size !== size${i} || (size === 4 ? view.getInt32(at${i}, true) !== old.getInt32(from + 4, true) : ${order} !== 0)`;
  const tests = {
    [NULLNESS]: `size < 0 !== size${i} < 0`,
    [SAME]: differs,
    [KEY]: differs,
    [RISING]: `size !== size${i} || ${order} < 0`,
  };
  return `size = old.getInt32(from); if (${tests[role] ?? false}) continue; ${skip("from", "size")}`;
}

/** The code is made of roles alone: no name or value of a user's reaches it. */
function compile(roles: readonly number[]): Scan {
  const source = `return (index, views, starts, flags, slots, shift, longest) => {
    const view = views[index], offsets = starts[index];
    let count = 0;
    for (let row = 0; row < offsets.length - 1; row++) {
      let at = (offsets[row] | 0) + ${COUNT_BYTES}, hash = 0, size = 0;
      ${roles.map(readField).join("\n")}
      hash = Math.imul(hash, 0x85ebca6b);
      let slot = Math.imul(${SLOT_WORDS}, hash >>> shift);
      for (let probe = 1; probe < ${MOST_PROBES} && slots[slot] !== hash && slots[slot + 1] !== 0; probe++) slot += ${SLOT_WORDS};
      const oldIndex = slots[slot] === hash ? slots[slot + 1] - 1 : -1, oldRow = slots[slot + 2];
      slots[slot] = hash;
      slots[slot + 1] = index + 1;
      slots[slot + 2] = row;
      if (oldIndex < 0) continue;
      const old = views[oldIndex], oldOffsets = starts[oldIndex];
      let from = oldOffsets[oldRow] | 0;
      if ((oldOffsets[oldRow + 1] | 0) - from > longest) continue;
      from += ${COUNT_BYTES};
      ${roles.map(testField).join("\n")}
      flags[oldIndex][oldRow] = 1;
      count++;
    }
    return count;
  };`;
  return new Function("mix", "hashed", "compare", source)(mix, hashed, compare);
}

const scans = new Map<string, Scan>();
let table: Int32Array | undefined;

/** For each chunk a flag for each row that is needless, and how many those are in all. */
export function findNeedless(chunks: readonly Numbered[], { roles: all, longest }: Thinning) {
  const roles = all.slice(0, all.findLastIndex((role) => role !== FREE) + 1);
  const scan = scans.get(roles.join()) ?? compile(roles);
  scans.set(roles.join(), scan);
  const views = chunks.map(({ chunk }) => viewOf(chunk.bytes));
  const starts = chunks.map(({ chunk }) => chunk.offsets);
  const flags = starts.map((offsets) => new Uint8Array(offsets.length - 1));
  const rows = flags.reduce((sum, { length }) => sum + length, 0);
  const bits = Math.ceil(Math.log2(Math.min(MOST_SLOTS, 2 * rows + 2)));
  table ??= new Int32Array(SLOT_WORDS * (MOST_SLOTS + MOST_PROBES));
  const slots = table.fill(0, 0, SLOT_WORDS * (2 ** bits + MOST_PROBES));
  const count = chunks.reduce((sum, _, i) => sum + scan(i, views, starts, flags, slots, (32 - bits) | 0, longest), 0);
  return { flags, count, rows };
}
