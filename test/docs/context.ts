// What the manual's samples take as given. It is compiled with them, and never run.
import { file, json, postgres, type Sources, type Target, t, tumbling } from "onceflow";

export { randomUUID } from "node:crypto";
export { type StandIns, simulate } from "onceflow/testing";
export { expect } from "vitest";
export { default as redisSink } from "../../examples/redis-sink.ts";
export { default as sales } from "../../examples/sales.ts";

export declare const p: Sources;
export declare const brokers: string[];
export declare const url: string;
export declare const token: string;
export declare const catalog: string;
export declare const input: object[];
export declare const store: { putIfAbsent(key: string, json: string): Promise<void> };
export declare const redis: { hVals(key: string): Promise<string[]> };
export declare function mine(url: string): { table(name: string): Target };
export declare function getPage(cursor: string | undefined, signal: AbortSignal): Promise<string>;
export declare function slowScore(row: { body: string }): { score: number };
export declare function open(url: string, signal: AbortSignal): Promise<Client>;

interface Client {
  get(table: string, key: string): Promise<string | undefined>;
  getForUpdate: Client["get"];
  put(table: string, key: string, value: string | undefined): Promise<void>;
  insert(table: string, rows: object[]): Promise<void>;
  transaction<T>(work: (tx: Client) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}

const at = t.timestamp();
const id = t.int64();
const name = t.string();
const Line = t.record({ qty: t.int32(), parts: t.list(t.record({ grams: t.int32() })) });

export const Click = t.record({ link: name });
export const View = t.record({ page: name });
export const Event = t.record({
  id,
  at,
  tenant: name,
  body: name,
  click: Click.optional(),
  view: View.optional(),
});
export const Order = t.record({
  id,
  at,
  sku: name,
  qty: t.int32(),
  cents: t.int64(),
  user: name,
  email: name,
  country: name,
  lines: t.list(Line),
});

const path = "in.jsonl";
export const db = postgres(url);
export const orders = p.from(file({ path, format: json(Order) }));
export const [web, shops, phone] = [orders, orders, orders];
export const windowed = orders.keyBy("sku").window(tumbling("1m"));
export const events = p.from(file({ path, format: json(Event) }));
export const users = p.from(file({ path, format: json(t.record({ id, updated_at: at })) }));
export const posts = p.from(file({ path, format: json(t.record({ text: name })) }));
export const messages = p.from(file({ path, format: json(t.record({ sender: name, recipient: name })) }));
export const payments = p.from(file({ path, format: json(t.record({ order: id, paid: at })) }));
export const products = p.from(file({ path, format: json(t.record({ sku: name, title: name })) }));
export const views = p.from(file({ path, format: json(t.record({ user: name, page: name })) }));
export const clicks = p.from(file({ path, format: json(t.record({ user: name, link: name })) }));
export const readings = p.from(
  file({ path, format: json(t.record({ at, sensor: name, value: t.float64(), celsius: t.float64() })) }),
);
