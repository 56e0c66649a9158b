import {
  describeTable,
  type Field,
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

/** The column that a field of this name fills: the exact match, else one that differs in case or surrounding space. */
function columnFor(wanted: string, schema: Schema): Field | undefined {
  const loose = (name: string) => name.trim().toLowerCase();
  return schema.find(({ name }) => name === wanted) ?? schema.find(({ name }) => loose(name) === loose(wanted));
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
  const columns = table?.schema ?? [];
  const filled = Object.entries(params.metadata).map(([what, name]) => {
    const column = columnFor(name, columns);
    if (column || !table || table.owned || params.newFields === "add") return column;
    const message = `The table ${params.table} has no column "${name}". Add it, name another with --metadata ${what}=COLUMN, or pass --new-fields add.`;
    throw new OnceflowError("usage", "NO_COLUMN", message);
  });
  const stored = columns.filter((column) => !filled.includes(column));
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
    const records =
      source.kind === "kafka"
        ? p.from(kafka({ ...source, format, metadata }))
        : p.from(file({ ...source, format, metadata }));
    records.to(postgres(target).table(table, { ...values, newFields }));
  },
  { prepare },
);
