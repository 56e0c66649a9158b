import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { crc32c } from "@node-rs/crc32";
import kafkajs from "kafkajs";
import { type Measure, measure } from "../measure.ts";
import { orderJson, produceOrders } from "../orders.ts";
import { type Contender, mediansOf, onceflowRun, rateOf } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const PARTITIONS = 4;
/** The loop takes long, so it gets this share of the records. */
const SHARE = 0.15;

/** A count of lines and a checksum that no order changes. */
class Tally {
  #count = 0;
  #sum = 0;

  add(line: string): void {
    this.#count++;
    this.#sum = (this.#sum + crc32c(line)) >>> 0;
  }

  toString(): string {
    return `${this.#count} records with the checksum ${this.#sum}`;
  }
}

async function committedIn(brokers: readonly string[], topic: string): Promise<string> {
  const args = ["-C", "-e", "-q", "-b", brokers.join(), "-t", topic, "-X", "isolation.level=read_committed"];
  const kcat = spawn("kcat", [...args, "-X", "fetch.error.backoff.ms=5", "-f", "%k %s\\n"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const tally = new Tally();
  const lines = createInterface(kcat.stdout).on("line", (line) => tally.add(line));
  await once(lines, "close");
  return String(tally);
}

const load: Contender = ({ BROKERS, SOURCE, TARGET }, state) => {
  const topics = [SOURCE, TARGET].map((topic) => `kafka://${BROKERS}/${topic}`);
  return measure("../dist/cli/main.js", ["load", ...topics, "--until-end", "--state", state]);
};

/** Each work's contender, and the key and value that it should make of an order. */
const WORKS: Record<string, readonly [Contender, (json: string) => string | undefined]> = {
  copy: [load, (json) => ` ${json}`],
  transform: [
    onceflowRun("relay", "--until-end"),
    (json) => {
      const { sku, qty } = JSON.parse(json);
      return qty < 2 ? undefined : `${sku} ${json.slice(0, -1)},"bulk":${qty >= 10}}`;
    },
  ],
};

/** Kafka to Kafka, against a transactional kafkajs loop: a plain copy, and a filter and a new field and key. */
export default async function relay(bench: Bench): Promise<Result[]> {
  const { brokers, folder, defer } = bench;
  const records = Math.ceil(bench.records * SHARE);
  const source = await produceOrders(bench, records);
  const admin = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING }).admin();
  await admin.connect();
  defer(admin.disconnect);
  let targets = 0;

  async function verified(start: Contender, expected: string): Promise<Measure> {
    const topic = `${source}-${++targets}`;
    await admin.createTopics({ topics: [{ topic, numPartitions: PARTITIONS }], waitForLeaders: false });
    try {
      await sleep(500);
      const env = { BROKERS: brokers.join(), SOURCE: source, TARGET: topic, TABLE: topic };
      const measured = await start(env, mkdtempSync(join(folder, "state-")));
      const found = await committedIn(brokers, topic);
      if (found !== expected) throw new Error(`Wrong output: ${found}, and should be ${expected}.`);
      return measured;
    } finally {
      await admin.deleteTopics({ topics: [topic] });
    }
  }

  const results: Result[] = [];
  for (const [work, [onceflow, lineOf]] of Object.entries(WORKS)) {
    const expected = new Tally();
    for (let id = 1; id <= records; id++) {
      const line = lineOf(orderJson(id));
      if (line !== undefined) expected.add(line);
    }
    const [ours, other] = await mediansOf(bench, {
      Onceflow: () => verified(onceflow, String(expected)),
      "kafkajs loop": () => verified((env) => measure("contenders/kafkajs-relay.js", [work], env), String(expected)),
    });
    results.push(rateOf(`relay (${work})`, records, ours, other));
  }
  return results;
}
