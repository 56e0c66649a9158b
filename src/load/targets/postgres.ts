import { describeTables } from "../../sinks/postgres/describe.ts";
import { postgres } from "../../sinks/postgres/postgres.ts";
import { MAX_NAME_BYTES } from "../../sinks/postgres/types.ts";
import type { LoadTarget } from "../../sinks/tables.ts";
import type { Scheme } from "./scheme.ts";

export function postgresTarget(url: string | undefined): LoadTarget {
  return {
    table: postgres(url).table,
    describe: (names, signal) => describeTables(url, names, signal),
    preview: async (input, signal) =>
      (await import("../../sinks/postgres/preview.ts")).previewTable(url, input, signal),
    maxNameBytes: MAX_NAME_BYTES,
  };
}

export const POSTGRES: Scheme = {
  pattern: /^postgres(ql)?:\/\//i,
  form: "postgres://user@host:5432/database",
  open: postgresTarget,
};
