// The relay that one would write by hand: kafkajs, with the offsets in each second's transaction. It fetches and
// prepares the next batches while earlier ones are being sent.
import kafkajs from "kafkajs";

const { BROKERS, SOURCE, TARGET } = process.env;
const BATCHES_AHEAD = 4;
/** kafkajs takes time in the square of a send's size to sort it by partition. */
const SEND = 2000;

const WORKS = {
  copy: (messages) => messages.map(({ key, value, headers, timestamp }) => ({ key, value, headers, timestamp })),
  transform(messages) {
    const out = [];
    for (const { value } of messages) {
      const order = JSON.parse(value);
      if (order.qty < 2) continue;
      order.bulk = order.qty >= 10;
      out.push({ key: order.sku, value: JSON.stringify(order) });
    }
    return out;
  },
};
const work = WORKS[process.argv[2]];

const kafka = new kafkajs.Kafka({ brokers: BROKERS.split(","), logLevel: kafkajs.logLevel.NOTHING });
const admin = kafka.admin();
const consumer = kafka.consumer({ groupId: TARGET, maxWaitTimeInMs: 100 });
const createPartitioner = kafkajs.Partitioners.DefaultPartitioner;
const producer = kafka.producer({
  transactionalId: TARGET,
  idempotent: true,
  maxInFlightRequests: 1,
  createPartitioner,
});
await Promise.all([admin.connect(), consumer.connect(), producer.connect()]);
const ends = new Map((await admin.fetchTopicOffsets(SOURCE)).map(({ partition, high }) => [partition, Number(high)]));

const offsets = new Map();
let transaction;
let began;

async function commit() {
  const partitions = [...offsets].map(([partition, offset]) => ({ partition, offset: String(offset) }));
  await transaction.sendOffsets({ consumerGroupId: TARGET, topics: [{ topic: SOURCE, partitions }] });
  await transaction.commit();
  transaction = undefined;
}

async function send(messages, partition, next, last) {
  if (!transaction) [transaction, began] = [await producer.transaction(), Date.now()];
  for (let at = 0; at < messages.length; at += SEND) {
    await transaction.send({ topic: TARGET, messages: messages.slice(at, at + SEND) });
  }
  offsets.set(partition, next);
  if (last || Date.now() - began >= 1000) await commit();
  if (last) process.exit(0);
}

consumer.on(consumer.events.CRASH, ({ payload }) => {
  if (payload.restart) return;
  console.error(payload.error);
  process.exit(1);
});
const ahead = [];
await consumer.subscribe({ topic: SOURCE, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  async eachBatch({ batch, heartbeat }) {
    if (batch.messages.length === 0) return;
    const next = Number(batch.lastOffset()) + 1;
    if (next >= ends.get(batch.partition)) ends.delete(batch.partition);
    const [messages, last] = [work(batch.messages), ends.size === 0];
    ahead.push((ahead.at(-1) ?? Promise.resolve()).then(() => send(messages, batch.partition, next, last)));
    if (ahead.length > BATCHES_AHEAD) await ahead.shift();
    await heartbeat();
  },
});
