import {
  describeTable,
  file,
  json,
  kafka,
  OnceflowError,
  pipeline,
  postgres,
  type Schema,
  widen,
} from "../../index.ts";
import type { LoadParams } from "./params.ts";

/** PostgreSQL would cut a longer column name. */
const MAX_NAME_BYTES = 63;

/** The table's fields less those that metadata fills, which match as any field does: exactly, else loosely. */
function withoutMetadata(schema: Schema, columns: readonly string[]): Schema {
  const loose = (name: string) => name.trim().toLowerCase();
  const taken = columns.map(
    (column) => schema.find(({ name }) => name === column) ?? schema.find(({ name }) => loose(name) === loose(column)),
  );
  return schema.filter((field) => !taken.includes(field));
}

async function prepare(
  params: LoadParams,
  found: Readonly<Record<string, readonly Schema[]>>,
  signal: AbortSignal,
): Promise<LoadParams> {
  const table = await describeTable(params.target, params.table, signal);
  if (!table && (params.newFields ?? "add") !== "add") {
    const message = `There is no table ${params.table}, and with --new-fields ${params.newFields} it would get no columns. Create it, or leave that option out.`;
    throw new OnceflowError("usage", "NO_TABLE", message);
  }
  const stored = withoutMetadata(table?.schema ?? [], Object.values(params.metadata));
  const schema = Object.values(found)
    .flat()
    .reduce((joined, asked) => widen(joined, asked), stored);
  return { ...params, shape: { schema, owned: table?.owned ?? true } };
}

/** What `onceflow load` runs. */
export default pipeline<LoadParams>(
  "load",
  (p, { source, target, table, metadata, values, newFields: asked, shape = { schema: [], owned: true } }) => {
    const newFields = asked ?? (shape.owned ? "add" : "refuse");
    const reserved = Object.fromEntries(
      Object.entries(metadata).map(([what, column]) => [
        column,
        `The record has a field "${column}" of its own, and that column holds metadata. Choose another with --metadata ${what}=COLUMN.`,
      ]),
    );
    const format = json(shape.schema, {
      ...values,
      newFields,
      widen: shape.owned,
      maxNameBytes: MAX_NAME_BYTES,
      reserved,
    });
    // Ignored fields never reach the sink, and it must not ignore a metadata field that has no column.
    const options = { ...values, newFields: shape.owned || newFields === "add" ? "add" : "refuse" } as const;
    p.from(source.kind === "kafka" ? kafka({ ...source, format, metadata }) : file({ ...source, format, metadata })).to(
      postgres(target).table(table, options),
    );
  },
  { prepare },
);
