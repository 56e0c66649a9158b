import { allOptional, DELETE, TRUNCATE, UPSERT } from "../../change.ts";
import type { Refusal } from "../../errors.ts";
import { rowsWhere } from "../../patch.ts";
import { Names } from "../../read/names.ts";
import { rowJson } from "../../render.ts";
import { takeRows } from "../../select.ts";
import type { Schema } from "../../types.ts";
import { keyDecoder, keyOptions } from "../changes/keys.ts";
import { marked, withMessageKey } from "../changes/stream.ts";
import type { ConnectOptions } from "../connect/rows.ts";
import { type Decoded, type Family, type Format, NO_KEY, type Records, TOMBSTONE } from "../format.ts";
import { blank, merged, type PartDecoder, refitted, refusedMask, refusing } from "../parts.ts";
import type { DebeziumOptions } from "./debezium.ts";
import { dialectOf } from "./dialect.ts";
import { avroEnvelopes, type Envelopes, jsonEnvelopes, NULL_PAYLOAD } from "./envelopes.ts";
import { placeholderReader, type Unavailable } from "./placeholder.ts";

const [CREATE, READ, UPDATE, REMOVE, CLEAR] = Buffer.from("crudt");

/** An event that is refused for want of a key, though its own may show one. */
const REFUSED = 0xff;

const UNKNOWN = 'The change event has an operation other than "c", "r", "u", "d" and "t", so it cannot be applied.';
const NEEDS_KEY =
  "The change event is no insert, and neither it nor the table has a key to apply it by. Pass --key, with --mode upsert.";
const UNORDERED =
  "The change event is a truncate on a topic with several partitions, so it is unknown which rows came before it.";
const KEY_MOVED = "The update changes the row's key, and its message has no key, so the old row would stay.";
const LOST_VALUE =
  "is a large value that Debezium left out of a new row, as it does when a key changes. " +
  "Set REPLICA IDENTITY FULL on the source table, and take a snapshot of the row";

/** Turns change events into rows that say what they do. */
export class DebeziumDecoder {
  readonly #schema: Schema;
  readonly #key: Schema;
  readonly #named: boolean;
  readonly #envelopes: Envelopes;
  readonly #created: PartDecoder;
  readonly #updated: PartDecoder;
  readonly #before: PartDecoder;
  readonly #keys: PartDecoder;
  readonly #anyKeys: PartDecoder | undefined;

  constructor(format: Format, family: Family, key: Schema | undefined, options: DebeziumOptions) {
    const { schema } = format;
    const { unavailable = "__debezium_unavailable_value", decimalStrings = false } = options;
    const spelled = (given: ConnectOptions, absence: Unavailable): ConnectOptions => {
      const placeholder = placeholderReader(absence);
      return { ...given, ...absence, placeholder, dialect: dialectOf(given, placeholder, decimalStrings) };
    };
    const complete = { unavailable, unavailableFault: LOST_VALUE };
    this.#schema = schema;
    this.#key = key ?? allOptional(schema);
    this.#named = key !== undefined;
    const forKeys = spelled(keyOptions(family.options, this.#key), complete);
    this.#envelopes = family.encoding === "avro" ? avroEnvelopes(family) : jsonEnvelopes();
    this.#created = this.#envelopes.rows("after", schema, spelled(family.options, complete));
    this.#updated = this.#envelopes.rows("after", schema, spelled(family.options, { unavailable }));
    this.#before = this.#envelopes.rows("before", this.#key, forKeys);
    this.#keys = keyDecoder(format, this.#key, forKeys);
    this.#anyKeys = options.findsKey
      ? keyDecoder(format, [], { newFields: "add", maxNameBytes: undefined })
      : undefined;
  }

  async decode(records: Records): Promise<Decoded> {
    const { count } = records;
    const schema = this.#schema;
    const flags = records.keys?.flags ?? new Uint8Array(count).fill(NO_KEY);
    const { ops, refused } = await this.#operations(records, flags);
    const those = (test: (op: number, keyed: boolean) => boolean) =>
      rowsWhere(count, (row) => test(ops[row], (flags[row] & NO_KEY) === 0));
    const read = async (decode: PartDecoder, fields: Schema, rows: Uint32Array) =>
      rows.length === 0 ? blank(schema, rows) : refitted(await decode(records, rows), fields, schema);

    const inserts = those((op) => op === CREATE || op === READ);
    const updates = those((op) => op === UPDATE);
    // A tombstone repeats the delete before it, and is all that compaction leaves of that.
    const deletes = those((op, keyed) => keyed && (op === REMOVE || op === NULL_PAYLOAD));
    const keyless = those((op, keyed) => !keyed && op === REMOVE);
    const truncates = those((op) => op === CLEAR);
    const parts = [
      marked(await read(this.#created, schema, inserts), UPSERT),
      marked(await this.#unmoved(await read(this.#updated, schema, updates), records), UPSERT),
      marked(await read(this.#keys, this.#key, deletes), DELETE),
      marked(await read(this.#before, this.#key, keyless), DELETE),
      marked(blank(schema, truncates), TRUNCATE),
      marked(refusing(schema, refused), UPSERT),
    ];
    const decoded = merged(parts, count);
    const key = await this.#otherKey(
      records,
      rowsWhere(count, (row) => ops[row] !== 0 && (flags[row] & NO_KEY) === 0),
    );
    return key ? { ...decoded, found: withMessageKey(decoded.found ?? schema, key) } : decoded;
  }

  /** Each record's operation, which is 0 if it is refused. */
  async #operations(records: Records, flags: Uint8Array): Promise<{ ops: Uint8Array; refused: Refusal[] }> {
    const { count } = records;
    const given = refusedMask(count, records.refused);
    const ops = flags.map((flag, row) => (flag & TOMBSTONE && !given[row] ? NULL_PAYLOAD : 0));
    const valued = rowsWhere(count, (row) => !given[row] && ops[row] === 0);
    const refused = [...(records.refused ?? []), ...(await this.#envelopes.open(records, valued, ops))];
    const insertsOnly = this.#named && this.#key.length === 0;
    for (let row = 0; row < count; row++) {
      const op = ops[row];
      if (op === 0 || op === CREATE || op === READ) continue;
      let reason: string | undefined;
      if (op !== UPDATE && op !== REMOVE && op !== CLEAR && op !== NULL_PAYLOAD) reason = UNKNOWN;
      else if (insertsOnly && (op !== NULL_PAYLOAD || !(flags[row] & NO_KEY))) reason = NEEDS_KEY;
      else if (op === CLEAR && records.keys?.partitioned) reason = UNORDERED;
      if (reason === undefined) continue;
      refused.push({ row, reason });
      ops[row] = reason === NEEDS_KEY ? REFUSED : 0;
    }
    return { ops, refused };
  }

  /** Debezium turns a change of key into a delete and an insert only where it knows the key. Others are refused. */
  async #unmoved(updates: Decoded, records: Records): Promise<Decoded> {
    const flags = records.keys?.flags;
    const { batch } = updates;
    const keyless = flags && this.#named ? batch.origins.filter((row) => flags[row] & NO_KEY) : undefined;
    if (!keyless?.length) return updates;
    const spell = rowJson(this.#key);
    const old = (await this.#before(records, keyless)).batch;
    const oldKeys = new Map(Array.from(old.origins, (origin, row) => [origin, spell(old, row)]));
    const now = refitted(updates, this.#schema, this.#key).batch;
    const stays = (row: number) => (oldKeys.get(now.origins[row]) ?? spell(now, row)) === spell(now, row);
    const moved = rowsWhere(batch.length, (row) => !stays(row));
    return {
      ...updates,
      batch: takeRows(batch, rowsWhere(batch.length, stays)) as Decoded["batch"],
      refused: [...updates.refused, ...Array.from(moved, (row) => ({ row: batch.origins[row], reason: KEY_MOVED }))],
    };
  }

  /** The fields of the first or the last message key, if they are not those that rows are found by. */
  async #otherKey(records: Records, keyed: Uint32Array): Promise<Schema | undefined> {
    if (!this.#anyKeys || keyed.length === 0) return undefined;
    const names = new Names(this.#key.map(({ name }) => name));
    for (const rows of [keyed.subarray(0, 1), keyed.subarray(-1)]) {
      const fields = (await this.#anyKeys(records, rows)).found?.filter(({ name }) => name !== "");
      if (!fields?.length) continue;
      if (fields.length !== this.#key.length || fields.some(({ name }) => names.find(name) < 0)) return fields;
    }
  }
}
