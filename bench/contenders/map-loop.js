// A tumbling count and sum as one would write it by hand: JSON.parse and a Map, with no checkpoints and no checks.
import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import copyStreams from "pg-copy-streams";

const { INPUT, DATABASE_URL, TABLE } = process.env;
const SIZE = Number(process.argv[2]);
const LATENESS = 5000;

const windows = new Map();

function* close(watermark) {
  for (const [start, skus] of windows) {
    if (start + SIZE > watermark) continue;
    const bounds = `${new Date(start).toISOString()}\t${new Date(start + SIZE).toISOString()}`;
    let text = "";
    for (const [sku, { orders, units }] of skus) text += `${sku}\t${bounds}\t${orders}\t${units}\n`;
    windows.delete(start);
    yield text;
  }
}

async function* results() {
  let latest = 0;
  let rest = "";
  for await (const chunk of createReadStream(INPUT, { encoding: "utf8", highWaterMark: 1 << 18 })) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      const { sku, qty, at } = JSON.parse(line);
      const time = Date.parse(at);
      const start = time - (time % SIZE);
      if (time > latest) latest = time;
      if (!windows.has(start)) windows.set(start, new Map());
      const skus = windows.get(start);
      const totals = skus.get(sku);
      if (totals) {
        totals.orders++;
        totals.units += qty;
      } else skus.set(sku, { orders: 1, units: qty });
    }
    yield* close(latest - LATENESS);
  }
  yield* close(Infinity);
}

const client = new pg.Client(DATABASE_URL);
await client.connect();
await client.query(
  `CREATE TABLE ${TABLE} (sku text, window_start timestamptz, window_end timestamptz, orders bigint, units bigint)`,
);
await pipeline(results(), client.query(copyStreams.from(`COPY ${TABLE} FROM STDIN`)));
await client.end();
