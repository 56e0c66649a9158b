// An ordinary loader: it inserts each batch, and commits its offsets from time to time.
import kafkajs from "kafkajs";
import pg from "pg";

const { KAFKA_BROKERS, TOPIC, GROUP, DATABASE_URL, TABLE } = process.env;
const COMMIT_EVERY = 5000;

const db = new pg.Client(DATABASE_URL);
const kafka = new kafkajs.Kafka({ brokers: KAFKA_BROKERS.split(","), logLevel: kafkajs.logLevel.NOTHING });
const consumer = kafka.consumer({
  groupId: GROUP,
  sessionTimeout: 6000,
  heartbeatInterval: 1000,
  maxWaitTimeInMs: 100,
});
await Promise.all([db.connect(), consumer.connect()]);
await consumer.subscribe({ topic: TOPIC, fromBeginning: true });

const offsets = new Map();
setInterval(() => offsets.size > 0 && consumer.commitOffsets([...offsets.values()]), COMMIT_EVERY);
await consumer.run({
  autoCommit: false,
  async eachBatch({ batch: { topic, partition, messages } }) {
    const rows = `[${messages.map(({ value }) => value)}]`;
    await db.query(`INSERT INTO ${TABLE} SELECT * FROM json_populate_recordset(NULL::${TABLE}, $1)`, [rows]);
    offsets.set(partition, { topic, partition, offset: String(Number(messages.at(-1).offset) + 1) });
  },
});
