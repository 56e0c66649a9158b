import { badOption } from "../../data/errors.ts";
import type { Format, Records } from "../../data/formats/format.ts";
import { json } from "../../data/formats/json/json.ts";
import { type JsonOptions, ORDINARY } from "../../data/formats/json/options.ts";
import type { Type } from "../../data/t.ts";
import { MAX_RECORD_BYTES, type ValueOptions } from "../../data/types.ts";
import type { Piece, Source } from "../source.ts";

export interface PostgresInput {
  /** A missing URL is reported when the run starts. */
  readonly url: string | undefined;
  /** A table or view, such as `orders` or `sales."Order"`. */
  readonly table?: string;
  /** In place of `table`: one SELECT, which runs in a read-only transaction. */
  readonly query?: string;
  /**
   * Columns that are unique together and never null. Rows come in their order, and a later run goes on after the last
   * one that was committed. With no key, the rows are read once, from one snapshot.
   */
  readonly key?: readonly string[];
  /** Tells it from the pipeline's other sources in the ledger. Default: the table, or `query`. */
  readonly name?: string;
}

export interface PostgresSourceOptions<Row> extends PostgresInput, ValueOptions {
  /** The columns to read, as a `t.record`. */
  readonly row: Type<Row>;
}

/** A piece is part of a binary COPY, in which each row's first field is the row as JSON. */
export interface Frames {
  readonly first: number;
  readonly starts: Uint32Array;
  readonly ends: Uint32Array;
}

/** Stands for JSON's null, which in a row's JSON would pass for SQL's. No text and no jsonb can hold a NUL. */
export const JSON_NULL = String.raw`"\u0000null"`;
const MARK = Buffer.from(JSON_NULL);
const NULL = Buffer.from("null");

export const dialect: JsonOptions["dialect"] = ({ type }) =>
  type.kind !== "json"
    ? undefined
    : ({ bytes }, at, writer, row) => {
        for (let i = 0; i < MARK.length; i++) if (bytes[at + i] !== MARK[i]) return ORDINARY;
        writer.setBytes(row, NULL);
        return at + MARK.length;
      };

function unpack({ bytes, detail: { first, starts, ends } }: Piece<Frames>): Records[] {
  const positions = new Float64Array(ends.length);
  const refused = [];
  for (let row = 0; row < ends.length; row++) {
    positions[row] = first + row;
    if (ends[row] - starts[row] > MAX_RECORD_BYTES) refused.push({ row, reason: "The row is larger than 64 MiB." });
  }
  return [{ count: ends.length, bytes, starts, ends, positions, refused }];
}

const isText = (value: unknown) => typeof value === "string" && value.trim() !== "";

export function checkInput({ table, query, key }: PostgresInput): void {
  const refuse = (what: string) => badOption(`A PostgreSQL source ${what}.`);
  if (isText(table) === isText(query)) throw refuse("reads either a table or a query");
  if (key !== undefined && !(Array.isArray(key) && key.length > 0 && key.every(isText)))
    throw refuse('takes its key as a list of columns, such as ["id"]');
}

/** `all` also reads the columns that the format's schema lacks. */
export function postgresRecords(input: PostgresInput, format: Format, all: boolean): Source {
  checkInput(input);
  const id = `postgres:${input.name ?? input.table ?? "query"}`;
  const source: Source<unknown, never, Frames> = {
    id,
    format,
    metadata: [],
    floodScope: "source",
    drains: input.key === undefined,
    connect: async (context) =>
      (await import("./session.ts")).openSession({ id, input, schema: format.schema, all }, context) as never,
    unpacker: async () => unpack,
    origin: (_partition, position) => `${id}@${position}`,
  };
  return source as unknown as Source;
}

/**
 * The rows of a PostgreSQL table or query.
 *
 * @example
 * p.from(postgresSource({ url: process.env.SHOP_URL, table: "orders", key: ["id"], row: Order }))
 */
export function postgresSource<Row extends object>(options: PostgresSourceOptions<Row>): Source<Row> {
  const { url, table, query, key, name, row, ...values } = options;
  return postgresRecords({ url, table, query, key, name }, json(row, { ...values, dialect }), false) as Source<Row>;
}
