// Writes 1,000 numbered orders a second to the topic `orders`, until it is stopped.
import { setTimeout as sleep } from "node:timers/promises";
import kafkajs from "kafkajs";

const kafka = new kafkajs.Kafka({ brokers: process.env.KAFKA_BROKERS.split(",") });
const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner, idempotent: true });
const topic = process.env.ORDERS_TOPIC ?? "orders";
// Each start counts from 1, so `run` and `id` together name an order.
const run = new Date().toISOString();
let id = 0;

function order() {
  const sku = `sku-${Math.floor(Math.random() * 100)}`;
  const qty = 1 + Math.floor(Math.random() * 12);
  return { key: sku, value: JSON.stringify({ run, id: ++id, sku, qty, at: new Date() }) };
}

let stopping = false;
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (stopping = true));

await producer.connect();
while (!stopping) {
  await Promise.all([producer.send({ topic, messages: Array.from({ length: 100 }, order) }), sleep(100)]);
}
await producer.disconnect();
console.log(`Produced ${id} orders.`);
