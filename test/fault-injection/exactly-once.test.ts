import { randomInt } from "node:crypto";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Dice } from "../../src/testing/chaos/dice.ts";
import { type KafkaServer, startKafka } from "../../src/testing/services/kafka.ts";
import { type PostgresServer, startPostgres } from "../../src/testing/services/postgres.ts";
import { scratchDatabase } from "../support/database.ts";
import { kafkaClient, kafkaProducer, scratchTopic } from "../support/kafka.ts";
import { lacks } from "../support/programs.ts";
import { Feed, PARTITIONS } from "./feed.ts";
import { OffsetWatch } from "./offset-watch.ts";
import { Trial } from "./trial.ts";

const SEED = Number(process.env.SEED ?? randomInt(2 ** 31));
const ORDERS = 200_000;
const KILLS = 20;
const FAULTS = ["deleteState", "crashPostgres", "restartBroker", "wakeFrozenCopy"] as const;
const DEDUPE = fileURLToPath(new URL("dedupe-pipeline.ts", import.meta.url));

const AUDIT = `
  SELECT count(*)::int AS rows, count(DISTINCT id)::int AS orders, min(id)::int AS first, max(id)::int AS last,
    count(*) FILTER (WHERE (cents, note) IS DISTINCT FROM (id * 37 % 10000, 'order ' || id))::int AS altered,
    (SELECT count(*)::int FROM onceflow.dead_letters) AS refused
  FROM orders`;

describe.skipIf(lacks("java", "mvn"))(`under faults, with SEED=${SEED}`, () => {
  let kafka: KafkaServer;
  let postgres: PostgresServer;
  beforeAll(async () => {
    process.stdout.write(`Fault injection: SEED=${SEED}\n`);
    [kafka, postgres] = await Promise.all([startKafka(), startPostgres()]);
  });
  afterAll(() => Promise.all([kafka?.close(), postgres?.close()]));

  test.each([
    { name: "a plain load", repeatPercent: 0 },
    { name: "dedupe over input with repeats", repeatPercent: 20 },
  ])("$name puts each order once into a table with no key", { timeout: 600_000 }, async ({ name, repeatPercent }) => {
    await Promise.all([kafka.start(), postgres.start()]);
    const db = await scratchDatabase(postgres.url);
    await db.query("CREATE TABLE orders (id bigint, cents int, note text)");
    const topic = await scratchTopic({ partitions: PARTITIONS, brokers: kafka.brokers });
    await topic.committed(topic.name);
    const admin = kafkaClient(kafka.brokers).admin();
    const dice = new Dice(SEED + repeatPercent);
    const feed = new Feed(await kafkaProducer({}, kafka.brokers), topic.name, repeatPercent, dice.fork());
    const watch = new OffsetWatch(admin, topic.name, db, feed);
    onTestFinished(() => Promise.all([feed.stop(), watch.stop()]).then(() => admin.disconnect()));

    const args = repeatPercent
      ? ["run", DEDUPE]
      : ["load", topic.url, db.url, "--table", "orders", "--group", topic.name];
    const env = { BROKER: kafka.brokers[0], TOPIC: topic.name, TARGET: db.url };
    const trial = new Trial({ kafka, postgres, db, feed, watch, args, env, dice });
    const schedule = FAULTS.map((fault) => ({ fault, round: 2 + dice.below(KILLS - 2) }));

    feed.start();
    watch.start();
    let kills = 0;
    for (let round = 0; kills < KILLS; round++) {
      expect(round, "most kills should meet work under way").toBeLessThan(3 * KILLS);
      for (const { fault } of schedule.filter((due) => due.round === round)) await trial[fault]();
      if (await trial.kill()) kills++;
    }
    await feed.stop();
    while (feed.orders < ORDERS) await feed.send(5000);
    const last = await trial.start("--until-end").ended;
    await watch.stop();

    expect(last.code, last.stderr).toBe(0);
    const { orders, repeats } = feed;
    expect(await db.query(AUDIT)).toEqual([{ rows: orders, orders, first: 1, last: orders, altered: 0, refused: 0 }]);
    expect(repeats > ORDERS / 10).toBe(repeatPercent > 0);
    expect(await watch.check("all")).toEqual(feed.log.map((ids) => ids.length));
    expect(watch.violations).toEqual([]);
    expect(watch.advances).toBeGreaterThan(KILLS / 2);
    process.stdout.write(
      `${name}: ${orders} orders and ${repeats} repeats, ${kills} kills mid-work, ${watch.advances} offset checks\n`,
    );
  });
});
