import { afterEach, describe, expect, test, vi } from "vitest";
import { seedsOf } from "../../src/clients/kafka/options.ts";
import { securityOf } from "../../src/clients/kafka/security.ts";
import { nearNames } from "../../src/clients/kafka/topic.ts";
import { Backlogs } from "../../src/sources/kafka/backlog.ts";
import { judge } from "../../src/sources/kafka/inspect.ts";
import { kafka } from "../../src/sources/kafka/kafka.ts";
import { Partition } from "../../src/sources/kafka/partition.ts";
import { encodeBatch } from "./batches.ts";
import { undecoded } from "./reading.ts";

describe("backlog", () => {
  const idle = (partition: string) => ({ partition, hasPieces: false, atEnd: true });
  const busy = (partition: string, atEnd = false) => ({ partition, hasPieces: true, atEnd });

  test("withdraws a confirmation that is a second older than another leader's piece", () => {
    const backlogs = new Backlogs();
    expect(backlogs.update([idle("0")], 0, 250)).toEqual({ before: {}, after: { 0: "caught-up" } });
    expect(backlogs.update([busy("1")], 800, 900)).toEqual({ before: {}, after: {} });
    expect(backlogs.update([busy("1")], 900, 1100)).toEqual({ before: { 0: "behind" }, after: {} });
  });

  test("keeps a confirmation that is renewed", () => {
    const backlogs = new Backlogs();
    backlogs.update([idle("0")], 0, 250);
    expect(backlogs.update([busy("1"), idle("0")], 5000, 5010)).toEqual({ before: {}, after: {} });
  });

  test("holds back every partition of a fetch that has pieces, until all of them are out", () => {
    const backlogs = new Backlogs();
    backlogs.update([idle("0"), idle("1")], 0, 250);
    expect(backlogs.update([busy("0", true), busy("1", true)], 250, 260)).toEqual({
      before: { 0: "behind", 1: "behind" },
      after: { 0: "caught-up", 1: "caught-up" },
    });
  });
});

test.each([
  ["at the log's start", { start: 20, end: 30, epochEnd: { epoch: 3, offset: 20 } }, 20, undefined],
  ["at the log's end", { start: 0, end: 20, epochEnd: { epoch: 3, offset: 20 } }, 20, undefined],
  ["before the log's start", { start: 21, end: 30, epochEnd: undefined }, 21, "OFFSETS_EXPIRED"],
  ["past the log's end", { start: 0, end: 15, epochEnd: undefined }, 15, "LOG_TRUNCATED"],
  ["past its epoch's end", { start: 0, end: 30, epochEnd: { epoch: 3, offset: 15 } }, 15, "LOG_DIVERGED"],
  ["in an epoch that the log skips", { start: 0, end: 30, epochEnd: { epoch: 2, offset: 25 } }, 20, "LOG_DIVERGED"],
  ["in an epoch that is yet to come", { start: 4, end: 30, epochEnd: { epoch: -1, offset: -1 } }, 4, "LOG_DIVERGED"],
])("judges a position %s", (_, log, offset, code) => {
  const verdict = judge("orders[0]", { offset: 20, epoch: 3 }, log);
  expect([verdict.offset, verdict.conflict?.code]).toEqual([offset, code]);
});

describe("a partition that is read up to offset 9", () => {
  afterEach(() => void vi.useRealTimers());
  const position = { topicId: "id", offset: 5, epoch: 0 };
  const partition = () => new Partition("orders", { index: 2, leader: undefined, leaderEpoch: 0 }, position, 9, true);
  const nothing = new Uint8Array(0);
  const sound = {
    index: 2,
    errorCode: 0,
    highWatermark: 9,
    lastStable: 9,
    diverged: false,
    aborted: [],
    batches: nothing,
  };

  test.each([
    ["NOT_LEADER_OR_FOLLOWER", { errorCode: 6 }],
    ["ends earlier than it did", { highWatermark: 7 }],
    ["sends nothing for orders[2] from offset 5", {}],
  ])("bears with %j for 10 s, and never moves on", (words, change) => {
    vi.useFakeTimers({ toFake: ["performance"] });
    const reading = partition();
    expect(reading.take({ ...sound, ...change }, undefined)).toBeUndefined();
    vi.advanceTimersByTime(10_001);
    expect(() => reading.take({ ...sound, ...change }, undefined)).toThrow(words);
    expect(reading.request(1).offset).toBe(5);
  });

  test("takes a first batch that is cut short for corrupt, and a later one for the fetch's limit", () => {
    const batches = encodeBatch({ base: 5, records: [{ delta: 0, value: "a" }] }).subarray(0, 65);
    const fetched = { ...sound, batches };
    expect(partition().take(fetched, sound)).toEqual({ events: [], brought: 0, wasted: 65 });
    expect(() => partition().take(fetched, fetched)).toThrow("orders[2]@5 is corrupt");
  });
});

test("suggests topics with a slip, another case or a prefix", () => {
  expect(nearNames("order", ["users", "shop.orders", "Orders", "older"])).toEqual(["Orders", "older", "shop.orders"]);
  expect(nearNames("ab", ["cd"])).toEqual([]);
});

describe("options", () => {
  test("take brokers with or without a port", () => {
    expect(seedsOf({ brokers: ["a", " b:1", "[::1]:2"] })).toEqual([
      { host: "a", port: 9092 },
      { host: "b", port: 1 },
      { host: "::1", port: 2 },
    ]);
  });

  test("are refused when wrong, with no secret repeated", () => {
    const base = { brokers: ["a"], topic: "orders", format: undecoded };
    expect(() => kafka({ ...base, topic: "my orders" })).toThrow("is no Kafka topic");
    expect(() => kafka({ ...base, metadata: { time: "t" } as never })).toThrow("Choose from key,");
    expect(() => seedsOf({ brokers: undefined })).toThrow("needs `brokers`");
    expect(() => seedsOf({ brokers: ["me:secret@a:1"] })).toThrow(/^Entry 1 of .* host:port\.$/);
    expect(() => securityOf({ ...base, ssl: { key: "secret" } })).toThrow(/cannot be read \(ERR_OSSL\w+\)\.$/);
    expect(() => securityOf({ ...base, sasl: { mechanism: "aws" } as never })).toThrow("Use plain,");
    expect(() => securityOf({ ...base, sasl: { mechanism: "plain", username: "a", password: undefined } })).toThrow(
      "needs a `username` and a `password`",
    );
    const sasl = { mechanism: "plain", username: "a", password: "b" } as const;
    expect(() => securityOf({ ...base, sasl })).toThrow("sends its secret as it is. Add `ssl: true`");
    expect(securityOf({ ...base, sasl, ssl: false })).toEqual({ tls: undefined, sasl });
    expect(securityOf({ brokers: ["localhost:9092"], sasl })).toEqual({ tls: undefined, sasl });
  });
});
