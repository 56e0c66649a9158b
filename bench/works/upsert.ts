import { createWriteStream, rmSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copyStreams from "pg-copy-streams";
import { query } from "../../test/support/sql.ts";
import { onceflowLoad } from "../load.ts";
import { measure } from "../measure.ts";
import { COLUMNS, HOT_KEYS, produceOrders, withHotKey, writeCopyFile } from "../orders.ts";
import { type Contender, rateAgainst } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

/** About as many as a checkpoint holds. */
const BATCH = 250_000;
const NAMES = COLUMNS.split(", ").map((column) => column.split(" ")[0]);

/** Order `id` is in partition `(id - 1) % 4`, and all changes of a key must be in one. */
const HOT_KEY = `customer % ${HOT_KEYS / 4} * 4 + (id - 1) % 4`;

/** The loader by hand is told what Onceflow must find out: whether a batch can hold a key twice. */
const WORKS = [
  { work: "upsert of new keys", share: 0.2, key: "id", customer: "customer", encode: undefined, latest: "staged" },
  {
    work: "upsert of hot keys",
    share: 0.5,
    key: "customer",
    customer: HOT_KEY,
    encode: withHotKey,
    latest: "(SELECT * FROM staged WHERE id IN (SELECT max(id) FROM staged GROUP BY customer))",
  },
];

/** Writes the rows of `orders` as files of binary COPY data, one for each batch. */
async function writeBatches({ url, folder }: Bench, records: number, customer: string): Promise<string[]> {
  const values = NAMES.map((name) => (name === "customer" ? `(${customer})::int` : name));
  const client = new pg.Client(url);
  await client.connect();
  const paths: string[] = [];
  for (let from = 0; from < records; from += BATCH) {
    const rows = `SELECT ${values} FROM orders WHERE id > ${from} AND id <= ${Math.min(records, from + BATCH)}`;
    paths.push(join(folder, `batch-${from}.copy`));
    const copy = client.query(copyStreams.to(`COPY (${rows}) TO STDOUT (FORMAT binary)`));
    await pipeline(copy, createWriteStream(paths.at(-1) as string));
  }
  await client.end();
  return paths;
}

/** JSON from Kafka into a table with a primary key, against a COPY and a MERGE of the same rows, already encoded. */
export default async function upsert(bench: Bench): Promise<Result[]> {
  const { url, folder } = bench;
  const encoded = join(folder, "orders.copy");
  await writeCopyFile(encoded, Math.ceil(bench.records * Math.max(...WORKS.map(({ share }) => share))));
  await query(url, `CREATE TABLE orders (${COLUMNS}) WITH (autovacuum_enabled = off)`);
  await measure("contenders/copy.js", [encoded, url, "orders"]);
  await query(url, "CREATE INDEX ON orders USING brin (id); ANALYZE orders");
  rmSync(encoded);

  const results: Result[] = [];
  for (const { work, share, key, customer, encode, latest } of WORKS) {
    const records = Math.ceil(bench.records * share);
    const topic = await produceOrders(bench, records, encode);
    const batches = await writeBatches(bench, records, customer);
    const last = `SELECT max(id) AS id FROM orders WHERE id <= ${records} GROUP BY ${key === "id" ? key : customer}`;
    const [{ total }] = await query(url, `SELECT sum(id) AS total FROM (${last}) last`);
    const others = NAMES.filter((name) => name !== key);
    const merge = (table: string) => `MERGE INTO ${table} t USING ${latest} s ON t.${key} = s.${key}
      WHEN MATCHED THEN UPDATE SET ${others.map((name) => `${name} = s.${name}`)}
      WHEN NOT MATCHED THEN INSERT VALUES (${NAMES.map((name) => `s.${name}`)})`;
    const into =
      (load: (table: string) => ReturnType<Contender>): Contender =>
      async ({ TABLE }) => {
        await query(url, `CREATE TABLE ${TABLE} (${COLUMNS}, PRIMARY KEY (${key}))`);
        return load(TABLE);
      };
    const match = { work, records, env: {}, total: ["sum(id)", Number(total)] as const, columns: `${NAMES}` };
    const found = await rateAgainst(bench, match, {
      Onceflow: into((table) => onceflowLoad(bench, topic, table, "--mode", "upsert")),
      "COPY and MERGE": into((table) => measure("contenders/merge.js", [url, table, merge(table), ...batches])),
    });
    results.push(...found);
    for (const path of batches) rmSync(path);
  }
  return results;
}
