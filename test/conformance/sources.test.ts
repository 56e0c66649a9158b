import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { file, kafka, type Source, type SourceEvent, type SourceSession } from "../../src/index.ts";
import { checkSource, MemorySource, type SourceSuiteOptions } from "../../src/testing/index.ts";
import { recreate } from "../kafka/admin.ts";
import { brokers, lacksKafka, scratchTopic } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";

type Flaw = (session: SourceSession, source: MemorySource<object>) => Partial<SourceSession>;

function inMemory(flaw: Flaw = () => ({}), more: Partial<Source> = {}): SourceSuiteOptions["create"] {
  return ({ format }) => {
    const memory = new MemorySource({ format, batchSize: 100 });
    const source = {
      ...memory,
      unpacker: memory.unpacker,
      origin: (partition, position) => memory.origin(partition, position),
      connect: (context) =>
        memory.connect(context).then((session) => ({ ...session, ...flaw(session as never, memory) })),
      ...more,
    } as Source;
    return { source: () => source, append: (records) => memory.append(records) };
  };
}

/** A flaw that changes each event, or leaves it out. */
const events =
  (change: (event: SourceEvent, finite: boolean) => SourceEvent | undefined | Promise<never>): Flaw =>
  (session) => ({
    async *read(from) {
      for await (const event of session.read(from)) yield* [await change(event, session.finite)].filter(Boolean);
    },
  });

const moving = (by: number) => events((e) => (e.kind === "piece" ? { ...e, position: Number(e.position) + by } : e));

const FLAWS: [string, string, SourceSuiteOptions["create"]][] = [
  ["read", "skips a piece", inMemory(events((e) => (e.kind === "piece" && e.position === 200 ? undefined : e)))],
  ["resume", "stores the last record's offset", inMemory(moving(-1))],
  ["later", "stores a position beyond its end", inMemory(moving(1))],
  ["follow", "always ends", inMemory(() => ({ finite: true }))],
  [
    "backlog",
    "never catches up",
    inMemory(events((e) => (e.kind === "backlog" ? { ...e, partitions: { 0: "behind" } } : e))),
  ],
  [
    "inspect",
    "has a date in its positions",
    inMemory((session) => ({
      inspect: async (stored) => ({ ...(await session.inspect(stored)), positions: { since: new Date() as never } }),
    })),
  ],
  ["pieces", "has one origin for all", inMemory(undefined, { origin: () => "input" })],
  [
    "zombie",
    "goes on from what was acknowledged",
    inMemory((session, source) => ({ read: (from) => session.read({ ...from, ...source.acknowledged }) })),
  ],
  [
    "signal",
    "waits for ever",
    inMemory(events((e) => (e.kind === "backlog" && e.partitions[0] !== "behind" ? new Promise<never>(() => {}) : e))),
  ],
  ["conflict", "sees no conflict", inMemory()],
];

test.concurrent.for(FLAWS)("the rule %s finds a source that %s", async ([rule, , create], { expect }) => {
  await expect(checkSource({ create, rewrites: true, only: [rule] })).rejects.toThrow(`Broke the rule "${rule}"`);
});

test("the rule whole finds a source that goes on into records which came later", async () => {
  await expect(checkSource({ create: inMemory(), once: true, only: ["whole"] })).rejects.toThrow("should not be there");
});

test("a concurrency that would try no rule is refused", async () => {
  await expect(checkSource({ create: inMemory(), concurrency: Number.NaN })).rejects.toThrow("must be a whole number");
});

test("the memory source passes, and each rule has a flaw that tests it", async () => {
  const { passed } = await checkSource({ create: inMemory() });
  expect([...passed, "conflict"]).toEqual(FLAWS.map(([rule]) => rule));
});

test("the file source passes", async () => {
  const { passed } = await checkSource({
    rewrites: true,
    create({ format }) {
      const path = join(scratchFolder(), "input.jsonl");
      return {
        source: () => file({ path, format }),
        append: (records) => appendFileSync(path, `${records.join("\n")}\n`),
        rewrite: () => writeFileSync(path, '{"id":-1}\n'),
      };
    },
  });
  expect(passed).toHaveLength(FLAWS.length);
});

test.skipIf(lacksKafka())("the Kafka source passes", async () => {
  const { passed } = await checkSource({
    rewrites: true,
    concurrency: 10,
    async create({ format }) {
      const topic = await scratchTopic({ partitions: 2 });
      return {
        source: () => kafka({ brokers, topic: topic.name, format }),
        append: (records) => topic.produce(records),
        rewrite: () => recreate(topic),
      };
    },
  });
  expect(passed).toHaveLength(FLAWS.length);
});
