import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { fillTopic, type Input } from "./topics.ts";
import type { Bench } from "./work.ts";

export const COLUMNS = "id bigint, customer int, sku text, qty int, price numeric(10,2), paid bool, at timestamptz";
const BLOCK = 5000;
const START = Date.UTC(2024, 4, 1);

export interface Order {
  readonly id: number;
  readonly customer: number;
  readonly sku: string;
  readonly qty: number;
  readonly cents: number;
  readonly paid: boolean;
  /** In milliseconds. */
  readonly at: number;
}

/** A number below `bound` that depends on the id and the salt alone. */
export function draw(id: number, salt: number, bound: number): number {
  let mixed = Math.imul(id ^ Math.imul(salt, 0x9e3779b9), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35);
  return ((mixed ^ (mixed >>> 13)) >>> 0) % bound;
}

export function order(id: number): Order {
  return {
    id,
    customer: draw(id, 1, 1_000_000),
    sku: `SKU-${draw(id, 2, 50_000)}`,
    qty: 1 + draw(id, 3, 12),
    cents: 100 + draw(id, 4, 50_000),
    paid: draw(id, 5, 4) > 0,
    at: START + 3 * id + draw(id, 6, 3),
  };
}

export function orderJson(id: number): string {
  const { customer, sku, qty, cents, paid, at } = order(id);
  return `{"id":${id},"customer":${customer},"sku":"${sku}","qty":${qty},"price":${cents / 100},"paid":${paid},"at":"${new Date(at).toISOString()}"}`;
}

export const HOT_KEYS = 10_000;

/** One of a few keys. All changes of a key are in one partition. */
export function hotKey({ id, customer }: Order): number {
  return (customer % (HOT_KEYS / 4)) * 4 + ((id - 1) % 4);
}

export function withHotKey(order: Order): string {
  return orderJson(order.id).replace(`"customer":${order.customer}`, `"customer":${hotKey(order)}`);
}

function* blocks(records: number): Generator<Order[]> {
  for (let id = 1; id <= records; ) {
    const block: Order[] = [];
    for (; id <= records && block.length < BLOCK; id++) block.push(order(id));
    yield block;
  }
}

/** What a table of the first `records` orders adds up to, as `verify` asks for it. */
export function totalsOf(records: number): string {
  const sums = [0, 0, 0, 0, 0];
  for (let id = 1; id <= records; id++) {
    const { customer, qty, cents, paid } = order(id);
    for (const [i, value] of [id, customer, qty, cents, Number(paid)].entries()) sums[i] += value;
  }
  return [records, ...sums].join(" ");
}

/** A topic of orders, in JSON unless `encode` is given. Order `id` is in partition `(id - 1) % 4`. */
export function produceOrders(
  bench: Bench,
  records: number,
  encode?: (order: Order) => Uint8Array | string,
  input: Pick<Input, "name" | "codec"> = {},
): Promise<string> {
  const record = (index: number) => (encode ? encode(order(index + 1)) : orderJson(index + 1));
  return fillTopic(bench, { ...input, records, record });
}

/** The same orders in PostgreSQL's binary COPY format, written without Onceflow's encoder. */
export function writeCopyFile(path: string, records: number): Promise<void> {
  function* chunks(): Generator<Buffer> {
    yield Buffer.concat([Buffer.from("PGCOPY\n\xff\r\n\0", "latin1"), Buffer.alloc(8)]);
    for (const block of blocks(records)) {
      const out = Buffer.alloc(block.length * 100);
      let end = 0;
      for (const { id, customer, sku, qty, cents, paid, at } of block) {
        end = out.writeInt16BE(7, end);
        end = out.writeBigInt64BE(BigInt(id), out.writeInt32BE(8, end));
        end = out.writeInt32BE(customer, out.writeInt32BE(4, end));
        end = out.writeInt32BE(sku.length, end);
        end += out.write(sku, end, "latin1");
        end = out.writeInt32BE(qty, out.writeInt32BE(4, end));
        end = out.writeInt32BE(12, end);
        // Digit count, weight, sign and scale, then digits to the base 10,000.
        for (const word of [2, 0, 0, 2, Math.floor(cents / 100), (cents % 100) * 100])
          end = out.writeInt16BE(word, end);
        end = out.writeInt8(Number(paid), out.writeInt32BE(1, end));
        end = out.writeBigInt64BE(BigInt(at - Date.UTC(2000, 0, 1)) * 1000n, out.writeInt32BE(8, end));
      }
      yield out.subarray(0, end);
    }
    yield Buffer.from([0xff, 0xff]);
  }
  return pipeline(chunks(), createWriteStream(path));
}
