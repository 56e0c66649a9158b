import { createReadStream, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import { from as copyFrom } from "pg-copy-streams";
import type { LoadOptions } from "../../src/index.ts";
import type { MockRegistry } from "../../test/formats/registry-server.ts";
import { createTopic, DELIMITER, produce } from "../topics.ts";
import type { Bench } from "../work.ts";
import { columnsOf, duck } from "./duck.ts";
import { ENCODERS, PLAIN } from "./messages.ts";
import { type Kind, rows } from "./rows.ts";

const COPIES = {
  jsonl: "FORMAT json",
  "jsonl.gz": "FORMAT json, COMPRESSION gzip",
  csv: "FORMAT csv",
  parquet: "FORMAT parquet",
};

/** Where rows are read from: a file by its extension, a topic by its format, or one of the others. */
export type Form = keyof typeof COPIES | keyof typeof ENCODERS | "kafka" | "partitions" | "files" | "postgres";

type Source = LoadOptions["source"];

/** Makes each input when it is first asked for, and shares it between the cases. */
export class Inputs {
  readonly #made = new Map<string, Promise<unknown>>();
  readonly #bench: Bench;
  readonly #registry: MockRegistry;

  constructor(bench: Bench, registry: MockRegistry) {
    this.#bench = bench;
    this.#registry = registry;
  }

  /** The name of a table in DuckDB. */
  table(kind: Kind, count?: number): Promise<string> {
    const name = `${kind}_${count ?? "all"}`;
    return this.#once(name, () => duck(`CREATE TABLE ${name} AS ${rows(kind, count)}`).then(() => name));
  }

  file(table: string, extension: keyof typeof COPIES, select = "*"): Promise<string> {
    const path = join(this.#bench.folder, `${table}${select === "*" ? "" : "-plain"}.${extension}`);
    const copy = `COPY (SELECT ${select} FROM ${table}) TO '${path}' (${COPIES[extension]})`;
    return this.#once(path, () => duck(copy).then(() => path));
  }

  source(table: string, form: Form, count: number): Promise<Source> {
    return this.#once(`${table} ${form}`, async (): Promise<Source> => {
      if (form in COPIES) return { kind: "file", path: await this.file(table, form as keyof typeof COPIES) };
      if (form === "files") return { kind: "file", path: await this.#smallFiles(table, count) };
      if (form === "postgres") return { kind: "postgres", url: this.#bench.url, table: await this.#postgres(table) };
      return { kind: "kafka", brokers: this.#bench.brokers, topic: await this.#topic(table, form) };
    });
  }

  #once<Value>(key: string, make: () => Promise<Value>): Promise<Value> {
    if (!this.#made.has(key)) this.#made.set(key, make());
    return this.#made.get(key) as Promise<Value>;
  }

  async #smallFiles(table: string, count: number): Promise<string> {
    const folder = join(this.#bench.folder, table);
    mkdirSync(folder);
    const lines = readFileSync(await this.file(table, "jsonl"), "utf8").split("\n");
    for (let at = 0; at < count; at += 20) {
      writeFileSync(join(folder, `part-${at / 20}.jsonl`), lines.slice(at, at + 20).join("\n"));
    }
    // A load waits for files that changed in the last second.
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return folder;
  }

  async #postgres(table: string): Promise<string> {
    const columns = (await columnsOf(table)).map(({ name, type }) => `${name} ${type.replace("DOUBLE", "float8")}`);
    const path = await this.file(table, "csv");
    const client = new pg.Client(this.#bench.url);
    await client.connect();
    try {
      await client.query(`CREATE UNLOGGED TABLE ${table} (${columns})`);
      await pipeline(createReadStream(path), client.query(copyFrom(`COPY ${table} FROM STDIN (FORMAT csv, HEADER)`)));
    } finally {
      await client.end();
    }
    return table;
  }

  async #topic(table: string, form: Form): Promise<string> {
    const topic = await createTopic(this.#bench, undefined, form === "partitions" ? 500 : undefined);
    if (form in ENCODERS) {
      const encode = ENCODERS[form as keyof typeof ENCODERS](this.#registry);
      const values = encoded(await this.file(table, "jsonl", PLAIN), encode);
      await produce(this.#bench, topic, ["-D", `${DELIMITER}`], values);
    } else {
      // Without this, records stay with one partition for some milliseconds, and most partitions get none.
      const spread = form === "partitions" ? ["-X", "sticky.partitioning.linger.ms=0", "-X", "linger.ms=200"] : [];
      await produce(this.#bench, topic, [...spread, "-l", await this.file(table, "jsonl")], []);
    }
    return topic;
  }
}

async function* encoded(path: string, encode: (call: never) => string | Buffer): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  for await (const line of createInterface(createReadStream(path))) {
    const value = encode(JSON.parse(line) as never);
    if (parts.push(typeof value === "string" ? Buffer.from(value) : value, DELIMITER) < 2000) continue;
    yield Buffer.concat(parts);
    parts = [];
  }
  yield Buffer.concat(parts);
}
