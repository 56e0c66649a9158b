import { type Conversion, type Rules, reasonOf } from "../../sql/conversion.ts";

/** Up to this many keys of one object are compared by their hashes, and more through a set. */
const FEW_KEYS = 32;

function nameOf(bytes: Buffer, start: number, end: number): string {
  const name = bytes.toString("utf8", start, end);
  try {
    return name.includes("\\") ? JSON.parse(`"${name}"`) : name;
  } catch {
    // Text from inside a literal has not been checked, and the server refuses it if it is not JSON.
    return name;
  }
}

/** Makes the test of whether some object in JSON text has a key twice. */
function repeatFinder(): (bytes: Buffer, from: number, to: number) => boolean {
  /** The hash, start and end of each key of the open objects. */
  const keys: number[] = [];
  /** For each open object, where its keys begin, and their names if hashes no longer do. */
  const firsts: number[] = [];
  const sets: (Set<string> | undefined)[] = [];

  return (bytes, from, to) => {
    let [depth, top, start, end, escaped] = [-1, 0, 0, 0, false];
    for (let at = from; at < to; at++) {
      const byte = bytes[at];
      if (byte === 0x22) {
        escaped = false;
        for (start = ++at; at < to && bytes[at] !== 0x22; at++) {
          if (bytes[at] !== 0x5c) continue;
          escaped = true;
          at++;
        }
        end = at;
      } else if (byte === 0x7b) {
        firsts[++depth] = top;
        sets[depth] = undefined;
      } else if (byte === 0x7d && depth >= 0) top = firsts[depth--];
      else if (byte === 0x3a && depth >= 0) {
        let set = sets[depth];
        if (set === undefined) {
          let hash = 0;
          for (let i = start; i < end; i++) hash = (hash * 31 + bytes[i]) & 0x1ffffff;
          let key = firsts[depth];
          while (key < top && keys[key] !== hash) key += 3;
          if (key === top && !escaped && top - firsts[depth] < 3 * FEW_KEYS) {
            keys[top++] = hash;
            keys[top++] = start;
            keys[top++] = end;
            continue;
          }
          set = new Set();
          sets[depth] = set;
          for (key = firsts[depth]; key < top; key += 3) set.add(nameOf(bytes, keys[key + 1], keys[key + 2]));
        }
        const before = set.size;
        if (set.add(nameOf(bytes, start, end)).size === before) return true;
      }
    }
    return false;
  };
}

/** The server would keep the last value of a key and drop the others, without a word. */
export function uniqueKeys(rules: Rules): Conversion {
  const reason = reasonOf(
    rules,
    "has a key twice in one object, and jsonb would keep only one. A json column keeps both",
  );
  const repeats = repeatFinder();
  return (column, length, refuse) => {
    const offsets = column.offsets as Int32Array;
    const values = column.values as Uint8Array;
    const bytes = Buffer.from(values.buffer, values.byteOffset, offsets[length]);
    for (let row = 0; row < length; row++) {
      if (!column.gaps?.[row] && repeats(bytes, offsets[row], offsets[row + 1])) refuse(row, reason);
    }
    return column;
  };
}
