import { CHANGE } from "../../src/data/change.ts";
import { type Format, NO_KEY, type Records, TOMBSTONE } from "../../src/data/formats/format.ts";
import { rowsOf } from "../../src/data/values.ts";

export interface Message {
  readonly key: string | Buffer | null;
  readonly value: string | Buffer | null;
}

/** A field in Kafka Connect's schemas. */
export function field(name: string, type: string, logical?: string, more: object = {}) {
  return { type, optional: true, name: logical, field: name, ...more };
}

export const decimalField = (name: string, scale: number) =>
  field(name, "bytes", "org.apache.kafka.connect.data.Decimal", { parameters: { scale: String(scale) } });

/** Makes messages as Debezium and Connect's JSON converter do: with schemas if the row's fields are given. */
export function events(fields?: readonly { field: string }[]) {
  const sent = (schema: object, payload: unknown) => JSON.stringify(fields ? { schema, payload } : payload);
  const keyOf = (key: object | null) =>
    key && sent({ type: "struct", fields: fields?.filter(({ field }) => field in key) }, key);
  const envelope = {
    type: "struct",
    fields: [...["before", "after"].map((side) => ({ type: "struct", fields, field: side })), field("op", "string")],
  };
  const event = (op: string, key: object | null, after: object | null, before: object | null = null): Message => ({
    key: keyOf(key),
    value: sent(envelope, { before, after, source: { connector: "postgresql", schema: "public" }, op, ts_ms: 1 }),
  });
  return { event, tombstone: (key: object): Message => ({ key: keyOf(key), value: null }) };
}

export function keyedRecords(messages: readonly Message[], partitioned = false): Records {
  const parts = messages.flatMap(({ key, value }) => [Buffer.from(key ?? ""), Buffer.from(value ?? "")]);
  let at = 0;
  const edges = [0, ...parts.map((part) => (at += part.length))];
  const every = (first: number) => Uint32Array.from(messages, (_, i) => edges[2 * i + first]);
  const flags = Uint8Array.from(messages, (m) => (m.key === null ? NO_KEY : 0) | (m.value === null ? TOMBSTONE : 0));
  return {
    count: messages.length,
    bytes: Buffer.concat(parts),
    starts: every(1),
    ends: every(2),
    positions: new Float64Array(messages.length),
    keys: { starts: every(0), ends: every(1), flags, partitioned },
  };
}

/** Each message's change, as what it does and the fields that it has, or the reason why it was refused. */
export async function changesOf(format: Format, messages: readonly Message[], partitioned = false) {
  const decode = format.decoder(format.schema.map(({ name }) => name));
  const { batch, refused, found } = await decode(keyedRecords(messages, partitioned));
  const results: unknown[] = messages.map(() => undefined);
  for (const [i, { [CHANGE.name]: change, ...row }] of rowsOf(format.schema, batch).entries()) {
    results[batch.origins[i]] = [["upsert", "delete", "truncate"][(change as number) ?? 0], row];
  }
  for (const { row, reason } of refused) results[row] = reason;
  return { results, found };
}
