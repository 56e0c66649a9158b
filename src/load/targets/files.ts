import { hash } from "node:crypto";
import { resolve } from "node:path";
import { folder } from "../../sinks/files/files.ts";
import type { FormatName } from "../../sinks/files/options.ts";
import { realPath } from "../../sources/file/names.ts";
import { badLoad, isDebezium } from "../options.ts";
import { pathOf, type Scheme } from "./scheme.ts";

const ONLY_ADDS = "Files are only added to";

function fileScheme(format: FormatName): Scheme {
  return {
    pattern: new RegExp(`^${format}:`, "i"),
    form: `${format}:FOLDER`,
    writesFiles: true,
    label: (url) => `${format}@${hash("sha256", realPath(pathOf(url))).slice(0, 12)}`,
    open(url, load) {
      const path = pathOf(url);
      const tables = folder(path);
      for (const { mode = "append", format: read, maxColumns } of [load, ...Object.values(load.tables ?? {})]) {
        if (mode !== "append") throw badLoad(`${ONLY_ADDS}, so --mode ${mode} needs a database.`);
        if (read && isDebezium(read)) {
          throw badLoad(
            `${ONLY_ADDS}, so Debezium's changes need a database. To keep its events, read them as plain records.`,
          );
        }
        if (maxColumns !== undefined) throw badLoad("--max-columns is for a database's tables.");
      }
      return {
        table: (name) => tables[format](name, { ...load.values, ...load.files } as object),
        async describe(names) {
          const { describeTable } = await import("../../sinks/files/table.ts");
          return Promise.all(names.map((name) => describeTable(resolve(path), tables[format](name).name)));
        },
        async preview(input) {
          const encode = await tables[format](input.name).sink.encoder?.(input, { foldsCase: false });
          return { statements: [], check: (batch) => encode?.(batch).refused ?? [] };
        },
      };
    },
  };
}

export const PARQUET = fileScheme("parquet");
export const JSONL = fileScheme("jsonl");
