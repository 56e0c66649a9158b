import { hash } from "node:crypto";
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { parseKafkaUrl } from "../../clients/kafka/url.ts";
import type { LoadOptions, LoadSource } from "../../load/options.ts";
import { checkLoad, routesOf, tableKey } from "../../load/routes.ts";
import { POSTGRES } from "../../load/targets/postgres.ts";
import { schemeOf } from "../../load/targets.ts";
import { realPath } from "../../sources/file/names.ts";
import { usageError } from "../exit.ts";
import type { Flags } from "../flags.ts";
import type { Invocation } from "../job.ts";

const SCHEME = /^([a-z][a-z\d+.-]+):\/\//i;
const METADATA = { kafka: ["key", "partition", "offset", "timestamp", "headers", "keyBytes"], file: ["file", "line"] };

function checkOperands({ command, operands }: Invocation): void {
  const files = operands.filter((operand) => existsSync(operand));
  if (operands.length > 2 && files.length > 1) {
    throw usageError(
      `${command} takes one source, but got ${files.length} files (${files[0]}, ${files[1]}${files.length > 2 ? ", …" : ""}). ` +
        "If the shell expanded a glob, put it in quotes, as in 'data/*.jsonl', or name the folder.",
    );
  }
  if (operands.length !== 2 || operands.includes("")) {
    throw usageError(
      `${command} takes a source and a target, as in: onceflow ${command} orders.jsonl postgres://localhost/shop --table orders` +
        (operands.includes("") ? ". One of them is empty. Is a shell variable unset?" : ""),
    );
  }
}

function databaseOf(url: string, flags: Flags): LoadSource {
  const { sourceTable: table, sourceQuery: query, sourceKey: key, startAt, group, topics, encoding, metadata } = flags;
  if (table === undefined && query === undefined) {
    throw usageError(
      "The source comes first, and the target second. To read from PostgreSQL, add --source-table NAME or --source-query SQL.",
    );
  }
  for (const [flag, value] of Object.entries({ "start-at": startAt, group, topics, encoding, metadata })) {
    if (value !== undefined) throw usageError(`--${flag} is not for a PostgreSQL source.`);
  }
  return { kind: "postgres", url, table, query, key, name: table && tableKey(table) };
}

function sourceOf(operand: string, flags: Flags): LoadSource {
  if (POSTGRES.pattern.test(operand)) return databaseOf(operand, flags);
  const { startAt, group, topics, encoding, sourceTable, sourceQuery, sourceKey } = flags;
  if (sourceTable ?? sourceQuery ?? sourceKey)
    throw usageError("--source-table, --source-query and --source-key are for a source that is a postgres:// URL.");
  const scheme = SCHEME.exec(operand)?.[1].toLowerCase();
  if (scheme === "kafka") {
    if (encoding !== undefined) throw usageError("--encoding is for files, but the source is Kafka.");
    return { kind: "kafka", ...parseKafkaUrl(operand, topics !== undefined), topics, startAt, group };
  }
  if (scheme !== undefined) {
    throw usageError(
      `Cannot read from ${scheme}://. The source is kafka://host:port/topic, a postgres:// URL, or a file, folder or glob.`,
    );
  }
  if (/^[\w.-]+:\d+\//.test(operand) && !existsSync(operand)) {
    throw usageError(`There is no file ${operand}. For a topic, write kafka://${operand}.`);
  }
  for (const [flag, value] of Object.entries({ "--start-at": startAt, "--group": group, "--topics": topics })) {
    if (value !== undefined) throw usageError(`${flag} is for Kafka, but the source is a file.`);
  }
  return { kind: "file", path: operand, encoding };
}

function metadataOf(source: LoadSource, requests: readonly string[]): Record<string, string> {
  const known = source.kind === "postgres" ? [] : METADATA[source.kind];
  const columns: Record<string, string> = {};
  for (const request of requests) {
    const [what, ...rest] = request.split("=");
    const column = rest.length > 0 ? rest.join("=") : what;
    if (!known.includes(what) || column === "") {
      throw usageError(
        `--metadata ${request}: this source has ${known.join(", ")}. Give one for each --metadata, alone or as ${known[0]}=COLUMN.`,
      );
    }
    if (what in columns) throw usageError(`--metadata ${what} is given twice.`);
    if (Object.values(columns).includes(column)) throw usageError(`--metadata names the column ${column} twice.`);
    columns[what] = column;
  }
  return columns;
}

/** Spellings of one load must share a name, since a new name loads everything again. */
function defaultName(source: LoadSource, table: string, place: string | undefined): string {
  const target = place === undefined ? tableKey(table) : `${place}:${table}`;
  // A pattern is left out, so that one which is changed to take in more topics resumes the others.
  if (source.kind === "kafka") return `${source.topic ?? "*"}:${target}`;
  if (source.kind === "postgres") {
    const database = /^[^/]*\/\/(?:.*@)?[^/?]*\/([^/?@]*)(?:\?|$)/.exec(source.url ?? "")?.[1] ?? "";
    const query = hash("sha256", source.query ?? "").slice(0, 12);
    return `${database}/${source.name ?? `query@${query}`}:${target}`;
  }
  const path = realPath(source.path);
  const label = basename(path)
    .replace(/[^\w.-]/g, "")
    .slice(0, 40);
  return `${label}@${hash("sha256", path).slice(0, 12)}:${target}`;
}

/** Checks the arguments of a load, and gives the built-in pipeline's parameters and default name. */
export function describeLoad(
  invocation: Invocation,
  tables?: LoadOptions["tables"],
): { readonly params: LoadOptions; readonly name: string } {
  checkOperands(invocation);
  const { operands, flags } = invocation;
  const source = sourceOf(operands[0], flags);
  const scheme = schemeOf(operands[1]);
  const table =
    flags.table ??
    scheme.table?.(operands[1]) ??
    flags.sourceTable ??
    (flags.topics === undefined ? undefined : "{topic}");
  if (table === undefined) throw usageError("Name the target table with --table NAME. It is created if it is missing.");
  const { mode, key, versionColumn, softDelete, format, newFields, epochUnit, timeZone, dateFormat, round } = flags;
  const { registry, decimalStrings, delimiter, quote, decimalMark, headerLine, columns } = flags;
  const params = {
    ...{ source, target: operands[1], table, tables, mode, key, versionColumn, softDelete, format, newFields },
    ...{ waitForParents: flags.waitForParents, maxColumns: flags.maxColumns },
    metadata: metadataOf(source, flags.metadata ?? []),
    files: { partitionBy: flags.partitionBy, compression: flags.compression, decimals: flags.decimals },
    values: { epochUnit, timeZone, dateFormat, round },
    formatOptions: {
      ...{ registry, decimalStrings, unavailable: flags.unavailableValue },
      ...{ delimiter, quote, decimalMark, headerLine, columns, nullText: flags.null },
    },
  };
  checkLoad(params);
  const named = flags.topics === undefined ? routesOf(params, [])[0].table : table;
  return { params, name: defaultName(source, named, scheme.label?.(operands[1])) };
}
