// The limit: rows that are already encoded go straight into the table, in one transaction.
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copyStreams from "pg-copy-streams";

const [path, url, table] = process.argv.slice(2);
const client = new pg.Client(url);
await client.connect();
const copy = client.query(copyStreams.from(`COPY ${table} FROM STDIN (FORMAT binary)`));
await pipeline(createReadStream(path, { highWaterMark: 1024 * 1024 }), copy);
await client.end();
