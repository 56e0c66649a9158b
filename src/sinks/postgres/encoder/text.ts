import { type Conversion, type Rules, reasonOf } from "../../sql/conversion.ts";

export function withoutNul(rules: Rules): Conversion {
  const reason = reasonOf(rules, "holds a NUL character, which PostgreSQL cannot store in text");
  return (column, length, refuse) => {
    const offsets = column.offsets as Int32Array;
    const values = column.values as Uint8Array;
    // A Buffer searches with memchr, and a Uint8Array a byte at a time.
    const bytes = Buffer.from(values.buffer, values.byteOffset, offsets[length]);
    for (let row = 0, at = bytes.indexOf(0); at >= 0; at = bytes.indexOf(0, offsets[row + 1])) {
      while (offsets[row + 1] <= at) row++;
      if (!column.gaps?.[row]) refuse(row, reason);
    }
    return column;
  };
}

/** The server would cut trailing spaces from a varchar, and anything from a `name` or a `"char"`, without a word. */
export function atMost(limit: number, unit: "characters" | "bytes", rules: Rules): Conversion {
  const reason = reasonOf(
    rules,
    `is longer than the ${limit} ${limit === 1 ? unit.slice(0, -1) : unit} that its column keeps`,
  );
  return (column, length, refuse) => {
    const offsets = column.offsets as Int32Array;
    const values = column.values as Uint8Array;
    for (let row = 0; row < length; row++) {
      let size = offsets[row + 1] - offsets[row];
      if (size <= limit || column.gaps?.[row]) continue;
      if (unit === "characters")
        for (let at = offsets[row]; at < offsets[row + 1]; at++) if (values[at] >> 6 === 2) size--;
      if (size > limit) refuse(row, reason);
    }
    return column;
  };
}
