import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, closeSync, openSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { query } from "../../test/support/sql.ts";
import { createTopic } from "../topics.ts";
import type { Bench } from "../work.ts";
import { duck } from "./duck.ts";
import { type Column, digest } from "./rows.ts";

export const TABLE = "surveyed";

/** A new, empty target. */
interface Output {
  readonly target: string;
  /** Default: `TABLE`. */
  readonly table?: string;
  /** The digest of what was written. It is asked once, and may clear the target away. */
  read(columns: readonly Column[]): Promise<unknown>;
}

const ask = async (columns: readonly Column[], from: string) => (await duck(digest(columns, from)))[0][0];
const struct = (columns: readonly Column[]) => `{${columns.map(({ name, type }) => `"${name}": '${type}'`)}}`;
const askLines = (columns: readonly Column[], path: string) =>
  ask(columns, `read_ndjson('${path}', columns = ${struct(columns)})`);

/** Each is given a folder that is deleted after the run. */
export const OUTPUTS = {
  async postgres({ url }: Bench): Promise<Output> {
    return {
      target: url,
      async read(columns) {
        const [found] = await query(url, `SET jit = off; ${digest(columns, TABLE)}`);
        await query(url, `DROP TABLE ${TABLE}; DROP SCHEMA onceflow CASCADE`);
        return found.digest;
      },
    };
  },
  async duckdb(_: Bench, folder: string): Promise<Output> {
    const path = join(folder, "out.duckdb");
    return {
      target: `duckdb:${path}`,
      async read(columns) {
        await duck(`ATTACH '${path}' AS written (READ_ONLY)`);
        return ask(columns, `written.${TABLE}`).finally(() => duck("DETACH written"));
      },
    };
  },
  async parquet(_: Bench, folder: string): Promise<Output> {
    const files = `read_parquet('${folder}/lake/${TABLE}/**/*.parquet', union_by_name = true)`;
    return { target: `parquet:${folder}/lake`, read: (columns) => ask(columns, files) };
  },
  async jsonl(_: Bench, folder: string): Promise<Output> {
    return { target: `jsonl:${folder}/lake`, read: (columns) => askLines(columns, `${folder}/lake/${TABLE}/*.jsonl`) };
  },
  async kafka(bench: Bench, folder: string): Promise<Output> {
    const topic = await createTopic(bench);
    const path = join(folder, "out.jsonl");
    return {
      target: `kafka://${bench.brokers}/${topic}`,
      table: topic,
      async read(columns) {
        const file = openSync(path, "w");
        const flags = ["-C", "-e", "-q", "-b", `${bench.brokers}`, "-t", topic, "-X", "queued.min.messages=5000000"];
        await once(spawn("kcat", flags, { stdio: ["ignore", file, "inherit"] }), "exit");
        closeSync(file);
        return askLines(columns, path);
      },
    };
  },
  async http({ defer }: Bench, folder: string): Promise<Output> {
    const path = join(folder, "bodies.jsonl");
    const server = createServer(async (request, response) => {
      appendFileSync(path, Buffer.concat([await buffer(request), Buffer.from("\n")]));
      response.writeHead(204).end();
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(async () => server.close());
    return {
      target: `http://127.0.0.1:${(server.address() as AddressInfo).port}/#batch=500`,
      read(columns) {
        const shape = JSON.stringify([{ row: Object.fromEntries(columns.map(({ name, type }) => [name, type])) }]);
        const envelopes = `SELECT unnest(from_json(json, '${shape}')) AS e FROM read_ndjson_objects('${path}')`;
        return ask(columns, `(SELECT unnest(e.row) FROM (${envelopes}))`);
      },
    };
  },
};
