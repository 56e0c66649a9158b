import { duckdb, withLibrary } from "../../sinks/duckdb/duckdb.ts";
import { pathOf, type Scheme } from "./scheme.ts";

const reader = () => withLibrary(() => import("../../sinks/duckdb/describe.ts"));

export const DUCKDB: Scheme = {
  pattern: /^duckdb:/i,
  form: "duckdb:FILE",
  open(url, load) {
    const path = pathOf(url);
    // A load asks for it by itself when it reads Debezium's changes.
    const asked = load.waitForParents !== undefined;
    return {
      table: (name, { waitForParents, ...options }) =>
        duckdb(path).table(name, { ...options, ...(asked && { waitForParents }) }),
      describe: async (names, signal) => (await reader()).describeTables(path, names, signal),
      preview: async (input, signal) => (await reader()).previewTable(path, input, signal),
    };
  },
};
