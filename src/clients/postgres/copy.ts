import type { Connection, CopyIn } from "./connection.ts";

/** Text, bytea, boolean, a `number` for integer and a `bigint` for bigint. */
export type CopyValue = string | Uint8Array | boolean | number | bigint;

const BUFFER_BYTES = 256 * 1024;

function bytesOf(value: CopyValue): Uint8Array {
  if (typeof value === "object") return value;
  if (typeof value === "string") return Buffer.from(value);
  if (typeof value === "boolean") return Uint8Array.of(Number(value));
  const bytes = Buffer.allocUnsafe(typeof value === "number" ? 4 : 8);
  if (typeof value === "number") bytes.writeInt32BE(value);
  else bytes.writeBigInt64BE(value);
  return bytes;
}

/** Writes rows to `target`, a table with its list of columns, taking them one at a time. With none it sends nothing. */
export async function copyRows<T>(
  connection: Connection,
  target: string,
  items: Iterable<T>,
  rowOf: (item: T) => readonly (CopyValue | null)[],
): Promise<void> {
  let copy: CopyIn | undefined;
  let parts: Uint8Array[] = [];
  let size = 0;
  const send = (bytes: Uint8Array) => {
    copy ??= connection.copy(`COPY ${target} FROM STDIN (FORMAT binary)`);
    return copy.write(bytes);
  };
  const flush = async () => {
    if (parts.length > 0) await send(Buffer.concat(parts));
    [parts, size] = [[], 0];
  };
  for (const item of items) {
    const row = rowOf(item);
    parts.push(Buffer.from([0, row.length]));
    for (const value of row) {
      const bytes = bytesOf(value ?? "");
      parts.push(bytesOf(value === null ? -1 : bytes.length));
      size += bytes.length + 4;
      if (bytes.length < BUFFER_BYTES) parts.push(bytes);
      else await flush().then(() => send(bytes));
    }
    if (size >= BUFFER_BYTES) await flush();
  }
  await flush();
  await copy?.end();
}
