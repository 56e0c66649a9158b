// An upsert by hand: each batch of encoded rows is copied to a temporary table and merged, in a transaction of its own.
// Two connections take turns, so that one copies while the other merges.
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copyStreams from "pg-copy-streams";

const [url, table, merge, ...batches] = process.argv.slice(2);
const clients = await Promise.all(
  [0, 1].map(async () => {
    const client = new pg.Client(url);
    await client.connect();
    await client.query(`SET temp_buffers = '64MB'; SET work_mem = '64MB'; SET jit = off;
      CREATE TEMPORARY TABLE staged (LIKE ${table}) ON COMMIT DELETE ROWS`);
    return client;
  }),
);

let merging;
for (const [i, path] of batches.entries()) {
  const client = clients[i % 2];
  await client.query("BEGIN");
  const copy = client.query(copyStreams.from("COPY staged FROM STDIN (FORMAT binary)"));
  await pipeline(createReadStream(path, { highWaterMark: 1024 * 1024 }), copy);
  await merging;
  merging = client.query(`${merge}; COMMIT`);
}
await merging;
await Promise.all(clients.map((client) => client.end()));
