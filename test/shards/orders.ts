import { setTimeout as sleep } from "node:timers/promises";
import type { Message } from "kafkajs";
import type { Database } from "../support/database.ts";
import { brokers, kafkaProducer, type Topic, withAdmin } from "../support/kafka.ts";

const START = Date.parse("2024-05-01T00:00:00Z");
/** In event time. */
const MILLISECONDS_APART = 20;

/**
 * Orders `from` up to `to`, in the order of their times. A user's orders share a partition, and a sku's do not. Every
 * tenth repeats the `token` of another user's order.
 */
export function orders(from: number, to: number): Message[] {
  return Array.from({ length: to - from }, (_, i) => {
    const id = from + i;
    const user = `user-${(id * 7) % 41}`;
    const at = new Date(START + id * MILLISECONDS_APART).toISOString();
    const order = { id, user, sku: `sku-${(id * 13) % 29}`, token: id % 10 === 9 ? id - 5 : id, qty: 1 + (id % 5), at };
    return { key: user, value: JSON.stringify(order) };
  });
}

/** Sends 400 orders a second until it is stopped, and then says how many that made. */
export async function feed(topic: Topic): Promise<{ stop(): Promise<number> }> {
  const producer = await kafkaProducer({}, topic.brokers);
  let [sent, feeding] = [0, true];
  const fed = (async () => {
    for (; feeding; sent += 40)
      await Promise.all([producer.send({ topic: topic.name, messages: orders(sent, sent + 40) }), sleep(100)]);
  })().finally(() => producer.disconnect());
  return {
    async stop() {
      feeding = false;
      await fed;
      return sent;
    },
  };
}

export async function internalTopics(pipeline: string, on = brokers): Promise<string[]> {
  const all = await withAdmin((admin) => admin.listTopics(), on);
  return all.filter((topic) => topic.startsWith(`onceflow-${pipeline}-shuffle`));
}

export async function deleteInternalTopics(pipeline: string, on = brokers): Promise<void> {
  const topics = await internalTopics(pipeline, on);
  await withAdmin((admin) => admin.deleteTopics({ topics }), on);
}

/** A table's rows as sorted text. */
export async function dump(db: Database, table: string): Promise<string[]> {
  return (await db.query(`SELECT t::text AS row FROM ${table} t ORDER BY 1`)).map(({ row }) => row as string);
}
