import type { SinkInput } from "../sink.ts";
import type { TableOptions } from "../sql/options.ts";
import { columnField, type TableDescription, type TablePreview } from "../tables.ts";
import { findTable, kindOf } from "./catalog.ts";
import { withDatabase } from "./database.ts";
import { encoderOf } from "./encoder/encoder.ts";
import { creation, foresee } from "./fit.ts";
import { layoutOf } from "./layout.ts";
import { CATALOG } from "./sql.ts";
import { innerKind } from "./types.ts";

/** For each name, the schema to decode into, or undefined if there is no such table. */
export function describeTables(path: string, names: readonly string[], signal: AbortSignal) {
  const described: (TableDescription | undefined)[] = names.map(() => undefined);
  return withDatabase(path, signal, (database) =>
    database.read(described, async (connection) => {
      for (const [i, name] of names.entries()) {
        const table = await findTable(connection, name);
        if (!table) continue;
        const schema = table.columns.map((column) => columnField(column.name, kindOf(column), innerKind(column.type)));
        described[i] = { schema, owned: table.owned, key: table.key };
      }
      return described;
    }),
  );
}

/** What opening the sink would do for an input. */
export async function previewTable(path: string, given: SinkInput, signal: AbortSignal): Promise<TablePreview> {
  const input = given as SinkInput<TableOptions>;
  const shown = (statements: readonly string[] = []) => statements.map((sql) => sql.replace(` ${CATALOG}.`, " "));
  const preview = await withDatabase(path, signal, (database) =>
    database.read<TablePreview | undefined>(undefined, async (connection) => {
      const table = await findTable(connection, input.name);
      if (!table) return undefined;
      const { statements, columns } = await foresee(connection, table, input);
      const encode = encoderOf(input.schema, layoutOf(input, { ...table, columns }).recipe);
      return { statements: shown(statements), check: (batch) => encode(batch).refused };
    }),
  );
  // A new table's columns are made to fit.
  return preview ?? { statements: shown(creation(input)?.statements), check: () => [] };
}
