import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { kafkaSink, type LoadOptions, load, run } from "../../src/index.ts";
import { loadTargetOf } from "../../src/load/targets.ts";
import { lettersOf, replay, runToEnd } from "../dead-letters/running.ts";
import { runCli } from "../support/cli.ts";
import { brokers, lacksKafka, scratchTopic, type Topic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { kcat } from "./writing.ts";

const pairsIn = async (topic: Topic) => (await kcat(topic)).map(({ key, value }) => [key, value]);
const sourceOf = ({ name }: Topic) => ({ kind: "kafka", brokers, topic: name }) as const;

/** A load that can be run again. */
function loading(source: LoadOptions["source"], to: Topic, options: Partial<LoadOptions> = {}) {
  const program = load(to.name, { source, target: to.url, table: to.name, ...options });
  const state = scratchFolder();
  return {
    async run() {
      const notices: string[] = [];
      await runToEnd(program, { state, onEvent: (event) => event.kind === "notice" && notices.push(event.code) });
      return notices;
    },
    /** Ends it between the first decision and the followers. */
    strike: () =>
      run(program, {
        state,
        until: "end",
        onEvent(event) {
          if (event.kind === "phase" && event.phase === "follow") throw new Error("struck");
        },
      }),
    replay: () => replay(program, { state }),
    letters: () => lettersOf(program, { state }),
  };
}

describe.skipIf(lacksKafka() || lacks("kcat"))("a load into Kafka", () => {
  test("copies keys, values, headers, times and tombstones byte for byte, and resumes", async () => {
    const [from, to] = await Promise.all([scratchTopic(), scratchTopic()]);
    const binary = Buffer.from([0xff, 0, 0xfe]);
    await from.produce([
      { key: binary, value: binary, headers: { a: ["1", 'é"\\'], raw: binary, empty: "" } },
      { key: "gone", value: null, timestamp: String(Date.now() - 5000) },
      { key: "", value: "" },
      { value: null },
      { value: "{ not JSON" },
    ]);
    const cwd = scratchFolder();
    const copy = () => runCli(["load", from.url, to.url, "--compression", "lz4", "--until-end"], { cwd });
    expect(await copy()).toMatchObject({ code: 0 });
    await from.produce(["later"]);
    expect(await copy()).toMatchObject({ code: 0 });
    const [original, copied] = await Promise.all([from, to].map((topic) => kcat(topic, undefined, "latin1")));
    expect(original).toHaveLength(6);
    expect(copied).toEqual(original);
  });

  test("decodes when asked, and keeps tombstones even where a start sees no value", async () => {
    const [from, to] = await Promise.all([scratchTopic(), scratchTopic({ config: { "cleanup.policy": "compact" } })]);
    const { run, letters } = loading(sourceOf(from), to, { exclude: ["secret"] });
    await from.produce([
      { key: "1", value: '{"id":9007199254740993,"secret":"x"}', headers: { h: "v" } },
      { key: "2", value: "{ not JSON" },
    ]);
    await run();
    await from.produce([{ key: "1", value: null }]);
    await run();
    expect(await kcat(to)).toMatchObject([
      { key: "1", value: '{"id":9007199254740993}', headers: "h=v" },
      { key: "1", value: null },
    ]);
    expect((await letters()).map(({ origin }) => origin)).toEqual([`${from.name}[0]@1`]);
  });

  test("turns Debezium's events into rows and tombstones under the same keys", async () => {
    const [from, to] = await Promise.all([scratchTopic(), scratchTopic({ config: { "cleanup.policy": "compact" } })]);
    const event = (op: string, before: unknown, after: unknown) => ({
      key: '{"id":1}',
      value: JSON.stringify({ before, after, op, source: {} }),
    });
    const { run } = loading(sourceOf(from), to, { format: "debezium" });
    await from.produce([event("c", null, { id: 1, n: 2 })]);
    await run();
    await from.produce([event("d", { id: 1 }, null)]);
    await run();
    expect(await pairsIn(to)).toEqual([
      ['{"id":1}', '{"id":1,"n":2}'],
      ['{"id":1}', null],
    ]);
  });

  test.each([
    [{ format: "debezium" }, '{"before":null,"after":{"id":1,"n":2},"op":"c","source":{}}', '{"id":1}'],
    [{ key: ["n"] }, '{"id":1,"n":2}', "2"],
    [{ format: "json" }, '{"id":1,"n":2}', '{"id":1}'],
  ] as const)(
    "with %o, a start that knows no fields yet writes the outbox as it was meant",
    async (options, value, key) => {
      const [from, to] = await Promise.all([scratchTopic(), scratchTopic()]);
      await from.produce([{ key: '{"id":1}', value, headers: { h: "v" } }]);
      const { strike, run } = loading(sourceOf(from), to, options);
      expect(await strike()).toMatchObject({ kind: "failed", committed: { rows: 1 } });
      expect(await kcat(to)).toEqual([]);
      await run();
      const records = (await kcat(to)).map((record) => ({ ...record, value: JSON.parse(record.value as string) }));
      expect(records).toEqual([expect.objectContaining({ key, value: { id: 1, n: 2 }, headers: "h=v" })]);
    },
  );

  test("writes a file's rows under a key, and makes a dead letter of one that is too large", async () => {
    const to = await scratchTopic({ config: { "max.message.bytes": "300" } });
    const path = join(scratchFolder(), "rows.csv");
    writeFileSync(path, `id,note\n1,a\n2,${"b".repeat(300)}\n3,c\n`);
    const { run, letters } = loading({ kind: "file", path }, to, { key: ["id"] });
    await run();
    expect(await pairsIn(to)).toEqual([
      ["1", '{"id":1,"note":"a"}'],
      ["3", '{"id":3,"note":"c"}'],
    ]);
    expect(await letters()).toMatchObject([
      { origin: expect.stringMatching(/rows.csv:3$/), reason: expect.stringContaining("max.message.bytes is 300") },
    ]);
  });

  test("mirrors the topics of a pattern under their own names, and creates them", async () => {
    const from = await scratchTopic({ config: { "retention.ms": "-1" } });
    await from.produce([{ value: "a", timestamp: "1000" }]);
    const source = { kind: "kafka", brokers, topics: `${from.name}|onceflow-checkpoints` } as const;
    const name = `copy.${from.name}`;
    releaseAfterTest(() => withAdmin((admin) => admin.deleteTopics({ topics: [name] })));
    await loading(source, from, { target: `kafka://${brokers[0]}?partitions=2`, table: "copy.{topic}" }).run();
    expect(await kcat({ brokers, name })).toMatchObject([{ value: "a", timestamp: 1000 }]);
    const resources = [{ type: 2, name, configNames: ["retention.ms"] }];
    const described = await withAdmin((admin) => admin.describeConfigs({ resources, includeSynonyms: false }));
    expect(described.resources[0].configEntries).toMatchObject([{ configValue: "-1" }]);
  });

  test("says when copies are past the target's retention, and can give them the time of writing", async () => {
    const [from, kept, fresh] = await Promise.all(
      ["-1", "60000", "60000"].map((ms) => scratchTopic({ config: { "retention.ms": ms } })),
    );
    await from.produce([{ value: "a", timestamp: "1000" }]);
    expect(await loading(sourceOf(from), kept).run()).toEqual(["KAFKA_RETENTION"]);
    expect(await loading(sourceOf(from), fresh, { target: `${fresh.url}?timestamps=now` }).run()).toEqual([]);
    expect((await kcat(fresh))[0].timestamp).toBeGreaterThan(Date.UTC(2020));
  });

  test("replays a record that was too large with its key and headers, once the topic takes it", async () => {
    const [from, to] = await Promise.all([scratchTopic(), scratchTopic({ config: { "max.message.bytes": "300" } })]);
    await from.produce([{ key: Buffer.from([0xff]), value: "b".repeat(300), headers: { h: "v" } }, "small"]);
    const { run, replay } = loading(sourceOf(from), to);
    await run();
    const resources = [{ type: 2, name: to.name, configEntries: [] }];
    await withAdmin((admin) => admin.alterConfigs({ resources, validateOnly: false }));
    await until("the replay", async () => (await replay().then(() => kcat(to))).length === 2);
    expect(await kcat(to, undefined, "latin1")).toEqual((await kcat(from, undefined, "latin1")).reverse());
  });
});

describe("a Kafka target", () => {
  afterEach(() => vi.unstubAllEnvs());
  const source = { kind: "kafka", brokers: ["127.0.0.1:1"], topic: "in" } as const;
  const targetOf = (target: string, table = "out", mode: "append" | "replace" = "append") =>
    loadTargetOf({ source, target, table }).table(table, { mode, newFields: "add" });

  test.each([
    [() => targetOf("kafka://127.0.0.1:1/in", "in"), "would write to it too"],
    [() => targetOf("kafka://127.0.0.1:1/other"), "Give one of the two"],
    [() => targetOf("kafka://127.0.0.1:1/out", "out", "replace"), "--mode replace is for tables"],
    [() => targetOf("kafka://127.0.0.1:1/out?partitions=many"), "whole numbers"],
    [() => targetOf("kafka://127.0.0.1:1/out?acks=0"), "but not acks"],
  ])("refuses a mistake (%#)", (attempt, words) => expect(attempt).toThrow(words));

  test("on another cluster is not given the source's password", () => {
    vi.stubEnv("KAFKA_PASSWORD", "of-the-source");
    const keyOf = (port: number) => targetOf(`kafka://me@127.0.0.1:${port}/out?sasl=scram-sha-256`).sink.key;
    expect(keyOf(1)).toContain("of-the-source");
    expect(() => keyOf(2)).toThrow("KAFKA_TARGET_PASSWORD");
    vi.stubEnv("KAFKA_TARGET_PASSWORD", "of-the-target");
    expect(keyOf(2)).toContain("of-the-target");
  });
});

test("sinks are one only if they get their tokens from the same provider", () => {
  const [writer, auditor] = ["writer", "auditor"].map((value) => async () => ({ value }));
  const keyOf = (oauthBearerProvider: typeof writer) =>
    kafkaSink({ brokers: ["127.0.0.1:1"], sasl: { mechanism: "oauthbearer", oauthBearerProvider } }).topic("out").sink
      .key;
  expect(keyOf(writer)).toBe(keyOf(writer));
  expect(keyOf(writer)).not.toBe(keyOf(auditor));
});
