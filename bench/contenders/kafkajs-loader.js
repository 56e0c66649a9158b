// The loader that one would write by hand: kafkajs, JSON.parse and a prepared 1,000-row INSERT, with the offsets in
// each second's transaction. Like Onceflow it has two connections, and it fetches and parses while they work.
// Given a list of columns, it loads those and follows the topic, as the fault harness needs.
import kafkajs from "kafkajs";
import pg from "pg";

const [brokers, topic, url, table, followed] = process.argv.slice(2);
const NAMES = (followed ?? "id,customer,sku,qty,price,paid,at").split(",");
const FIELDS = NAMES.length;
const ROWS = 1000;
const BATCHES_AHEAD = 8;

function insertOf(rows) {
  const row = (_, r) => `(${Array.from({ length: FIELDS }, (_, f) => `$${r * FIELDS + f + 1}`)})`;
  return `INSERT INTO ${table} (${NAMES}) VALUES ${Array.from({ length: rows }, row)}`;
}

const FULL_INSERT = { name: "full", text: insertOf(ROWS) };

/** One connection, and the partitions that it loads. */
class Lane {
  client = new pg.Client(url);
  #values = [];
  #offsets = new Map();
  #queue = Promise.resolve();
  #inserting;
  #began;

  add(batch) {
    this.#queue = this.#queue.then(() => this.#load(batch));
    return this.#queue;
  }

  finish() {
    this.#queue = this.#queue.then(() => this.#commit());
    return this.#queue;
  }

  async #load({ partition, messages }) {
    if (this.#began === undefined) await this.client.query("BEGIN");
    this.#began ??= Date.now();
    for (const { value } of messages) {
      const record = JSON.parse(value);
      for (const name of NAMES) this.#values.push(record[name]);
      if (this.#values.length < ROWS * FIELDS) continue;
      await this.#inserting;
      this.#inserting = this.client.query({ ...FULL_INSERT, values: this.#values });
      this.#values = [];
    }
    this.#offsets.set(partition, Number(messages.at(-1).offset) + 1);
    if (Date.now() - this.#began >= 1000) await this.#commit();
  }

  async #commit() {
    if (this.#began === undefined) return;
    await this.#inserting;
    if (this.#values.length > 0) await this.client.query(insertOf(this.#values.length / FIELDS), this.#values);
    await this.client.query(
      `INSERT INTO offsets SELECT $1, * FROM unnest($2::int[], $3::bigint[])
       ON CONFLICT (target, partition) DO UPDATE SET next = excluded.next`,
      [table, [...this.#offsets.keys()], [...this.#offsets.values()]],
    );
    await this.client.query("COMMIT");
    this.#values = [];
    this.#began = undefined;
  }
}

const kafka = new kafkajs.Kafka({ brokers: brokers.split(","), logLevel: kafkajs.logLevel.NOTHING });
const admin = kafka.admin();
const consumer = kafka.consumer({
  groupId: `${topic}-${table}`,
  maxWaitTimeInMs: 100,
  sessionTimeout: 6000,
  heartbeatInterval: 1000,
});
const lanes = [new Lane(), new Lane()];
await Promise.all([admin.connect(), consumer.connect(), ...lanes.map(({ client }) => client.connect())]);

const { client } = lanes[0];
await client.query(
  "CREATE TABLE IF NOT EXISTS offsets (target text, partition int, next bigint, PRIMARY KEY (target, partition))",
);
const stored = (await client.query("SELECT partition, next FROM offsets WHERE target = $1", [table])).rows;
const ends = new Map((await admin.fetchTopicOffsets(topic)).map(({ partition, high }) => [partition, Number(high)]));
for (const [partition, end] of ends) {
  if (followed) ends.set(partition, Infinity);
  else if (Number(stored.find((row) => row.partition === partition)?.next ?? 0) >= end) ends.delete(partition);
}
if (ends.size === 0) process.exit(0);
if (followed) setInterval(() => Promise.all(lanes.map((lane) => lane.finish())), 1000);

consumer.on(consumer.events.CRASH, ({ payload }) => {
  if (payload.restart) return;
  console.error(payload.error);
  process.exit(1);
});
const ahead = [];
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({
  autoCommit: false,
  async eachBatch({ batch, heartbeat }) {
    if (batch.messages.length === 0) return;
    ahead.push(lanes[batch.partition % lanes.length].add(batch));
    if (Number(batch.lastOffset()) + 1 >= ends.get(batch.partition)) ends.delete(batch.partition);
    if (ends.size === 0) {
      await Promise.all(lanes.map((lane) => lane.finish()));
      process.exit(0);
    }
    if (ahead.length > BATCHES_AHEAD) await ahead.shift();
    await heartbeat();
  },
});
for (const { partition, next } of stored) consumer.seek({ topic, partition, offset: next });
