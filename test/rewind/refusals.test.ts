import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { file, json, type Program, pipeline, sliding, sum, t } from "../../src/index.ts";
import { runToEnd } from "../dead-letters/running.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";
import { back, db, Order, type Orders, order, orders, over, rollup, sales, table } from "./sales.ts";

describe.skipIf(lacksKafka())("rewind", () => {
  test("it says why it cannot, and changes nothing", async () => {
    const [topic, compacted] = await Promise.all([
      scratchTopic(),
      scratchTopic({ config: { "cleanup.policy": "compact" } }),
    ]);
    await topic.produce(orders(0, 3));
    await compacted.produce([{ key: "a", value: order(1) }]);
    const path = join(scratchFolder(), "in.jsonl");
    writeFileSync(path, order(1));
    const plain = (all: Orders) => all.to(table("t"));
    const made = "CREATE TABLE t (id int PRIMARY KEY, sku text, qty int, at timestamptz)";
    const cases: [RegExp, Program, string?][] = [
      [/is no log/, pipeline("sales", (p) => plain(p.from(file({ path, format: json(Order) }))))],
      [/is compacted/, over(compacted, plain)],
      [/Upserts have overwritten/, over(topic, (all) => all.to(table("t", { mode: "upsert", key: ["id"] })))],
      [/step once gives can depend/, over(topic, (all) => plain(all.keyBy("id").dedupe("once")))],
      [
        /step n gives can depend/,
        over(topic, (all) =>
          all
            .eventTime("at")
            .keyBy("sku")
            .window(sliding("2m", "1m"))
            .aggregate("n", { n: sum("qty") })
            .to(table("t")),
        ),
      ],
      [
        /computed by the step/,
        over(topic, (all) => plain(all.derive(["at"], { at: t.timestamp() }, ({ at }) => ({ at })))),
      ],
      [/held rows before/, over(topic, plain), `${made}; INSERT INTO t VALUES (9)`],
      [/foreign key of child/, over(topic, plain), `${made}; CREATE TABLE child (id int REFERENCES t)`],
      [/to the microsecond/, over(topic, plain), made.replace("timestamptz", "timestamptz(0)")],
    ];
    for (const [why, program, setup = ""] of cases) {
      await db.query(`DROP SCHEMA IF EXISTS onceflow, public CASCADE; CREATE SCHEMA public; ${setup}`);
      await runToEnd(program);
      const state = async () => [await db.count("t"), await db.query("TABLE onceflow.ledger")];
      const before = await state();
      await expect(back(program, 1, { keep: [] })).rejects.toThrow(why);
      expect(await state()).toEqual(before);
    }
  });

  test("a failure while rows are deleted takes positions and state back with them", async () => {
    const topic = await scratchTopic();
    await topic.produce(orders(0, 200));
    const program = sales(topic, "faulty");
    await runToEnd(program);
    await db.query("ALTER TABLE onceflow.history ADD CHECK (command <> 'rewind')");
    const state = async () => [
      await rollup(),
      await db.query("TABLE onceflow.ledger"),
      await db.count("onceflow.segments"),
    ];
    const before = await state();
    await expect(back(program, 60)).rejects.toThrow(/history/);
    expect(await state()).toEqual(before);
  });
});
