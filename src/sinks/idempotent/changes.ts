import { hash } from "node:crypto";
import type { Batch } from "../../data/batch.ts";
import { bufferOf } from "../../data/buffers.ts";
import { CHANGE, DELETE, TRUNCATE, UPSERT } from "../../data/change.ts";
import { badOption, type Refusal } from "../../data/errors.ts";
import { batchJson, valueJson } from "../../data/render.ts";
import { rowReader } from "../../data/values.ts";
import type { SinkInput } from "../sink.ts";
import type { Change, PluginTable } from "./options.ts";

const OPS: Readonly<Record<number, Change["op"]>> = { [UPSERT]: "upsert", [DELETE]: "delete", [TRUNCATE]: "truncate" };

/** A UUID of version 8, which is the one for a maker's own scheme. */
export function uuidOf(...parts: readonly (string | number)[]): string {
  const hex = hash("sha256", JSON.stringify(parts));
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(12, 15)}-a${hex.slice(15, 18)}-${hex.slice(18, 30)}`;
}

type Stamp = Pick<Change, "key" | "version">;

/** Gives the key and version of each next row of one target in one checkpoint. */
export function stamper(uuid: string, firstVersion: number): () => Stamp {
  const prefix = uuid.slice(0, -8);
  let index = 0;
  return () => ({ key: prefix + index.toString(16).padStart(8, "0"), version: firstVersion + index++ });
}

export interface ChangeReader {
  /** The rows that cannot be sent. */
  refusals(batch: Batch): Refusal[];
  /** Gives a function for a row's change, and the size of its JSON. */
  read(batch: Batch): (row: number, stamp: Stamp) => [change: Change<unknown>, bytes: number];
}

export function changeReader({ name, schema, key, options }: SinkInput<PluginTable>): ChangeReader {
  const kindAt = schema.findIndex((field) => field.name === CHANGE.name);
  const fields = schema.filter((_, i) => i !== kindAt);
  const keys = key?.map((field) => {
    const at = schema.findIndex((each) => each.name === field);
    if (at >= 0) return { at, field, render: valueJson(schema[at]) };
    const known = fields.map((each) => each.name).join(", ");
    const what = `The key of ${options.plugin.kind}:${name} has ${JSON.stringify(field)}`;
    throw badOption(`${what}, but its rows have the fields ${known}.`);
  });
  const toJson = batchJson(fields);
  const toRow = rowReader(fields);
  const opOf = ({ columns }: Batch, row: number) =>
    keys ? OPS[Number(columns[kindAt]?.values?.[row] ?? UPSERT)] : "insert";
  return {
    refusals(batch) {
      const refusals: Refusal[] = [];
      for (let row = 0; keys && row < batch.length; row++) {
        const op = opOf(batch, row);
        const lacking = op === "truncate" ? undefined : keys.find(({ at }) => batch.columns[at].gaps?.[row]);
        if (!op) refusals.push({ row, reason: `The field ${CHANGE.name} must be 0, 1 or 2.` });
        else if (lacking)
          refusals.push({ row, reason: `The key's field ${JSON.stringify(lacking.field)} has no value.` });
      }
      return refusals;
    },
    read(batch) {
      const columns = batch.columns.filter((_, i) => i !== kindAt);
      const { bytes, offsets } = toJson({ length: batch.length, columns });
      const text = bufferOf(bytes);
      return (row, { key, version }) => {
        const op = opOf(batch, row);
        const values = op === "truncate" ? undefined : keys?.map(({ at, render }) => render(batch.columns[at], row));
        const json = text.toString("utf8", offsets[row], offsets[row + 1]);
        const change = { key, version, op, id: values && `[${values}]`, row: toRow(columns, row), json };
        return [change, offsets[row + 1] - offsets[row]];
      };
    },
  };
}
