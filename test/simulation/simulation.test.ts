import { describe, expect, it } from "vitest";
import { MemorySink, MemorySource, runInMemory, simulate } from "../../dist/testing/index.js";
import { STRIKES } from "../../dist/testing/simulation/faults.js";
import { SOUND, simulateWith } from "../../dist/testing/simulation/simulate.js";
import { deduped, followed, plain, SCENARIOS } from "./scenarios.ts";

const SEEDS = 2000;

describe.each(SCENARIOS)("$name", ({ pipeline, options }) => {
  it("is exact under every fault", { timeout: 300_000 }, async () => {
    const report = await simulate(pipeline, { ...options, seeds: Math.ceil(SEEDS / SCENARIOS.length) });
    expect(report.failures).toEqual([]);
    expect(Object.keys(report.faults).sort()).toEqual(
      [...Object.keys(STRIKES), "late request", "lost reply", "lost request"].sort(),
    );
  });

  it("gives the same trace for the same seed", async () => {
    const traceOf = async (seed) => (await simulate(pipeline, { ...options, seed, seeds: 1 })).trace;
    for (let seed = 1; seed <= 10; seed++) expect(await traceOf(seed)).toEqual(await traceOf(seed));
    expect(await traceOf(1)).not.toEqual(await traceOf(2));
  });
});

it("refuses options with which it would pass untried, or never end", async () => {
  for (const bad of [{ seeds: Number.NaN }, { seed: Number.NaN }, { batchSize: 0 }])
    await expect(simulate(plain.pipeline, { ...plain.options, ...bad })).rejects.toThrow("must be a whole number");
});

it("keeps a late copy from storing its successor's state under an older name", async () => {
  const { failures, trace } = await simulate(deduped.pipeline, { ...deduped.options, seed: 655, seeds: 1 });
  expect(failures).toEqual([]);
  expect(trace.join("\n")).toMatch(
    /copy0 FAULT frozen at after claim.*copy1 FAULT lost reply.*copy0 (recovers from LEDGER_MOVED|ended as replaced)/s,
  );
});

it("runs a pipeline in memory on rows or text", async () => {
  const input = [{ id: 1, sku: "a", at: 5n }, '{"id":1,"sku":"b","at":"1970-01-01T00:00:00Z"}', "{"];
  const { tables, deadLetters } = await runInMemory(deduped.pipeline, { input });
  expect(tables.orders).toEqual([input[0]]);
  expect(tables.skus.map((row) => row.sku)).toEqual(["a", "b"]);
  expect(deadLetters).toMatchObject([{ payload: "{" }]);
});

describe("the simulation catches", () => {
  /** A sink whose transactions are changed by `change`. */
  const sinkWith = (change) => (options) => {
    const sink = new MemorySink(options);
    const connect = sink.connect.bind(sink);
    sink.connect = async (context) => {
      const session = await connect(context);
      return { ...session, begin: (checkpoint) => change(session.begin(checkpoint), sink, checkpoint) };
    };
    return sink;
  };
  const withBooks = (sink, change) => {
    sink.contents = { ...sink.contents, books: { ...sink.contents.books, ...change } };
  };

  const commitsApart = sinkWith((transaction, sink, checkpoint) => ({
    ...transaction,
    async prepare() {
      const refused = await transaction.prepare();
      const { books } = sink.contents;
      const entry = { ...books.entry, checkpoint: { ...checkpoint, parent: books.entry?.checkpoint?.id } };
      await transaction.commit({ entry, segments: [], outbox: [], deadLetters: [] });
      withBooks(sink, books);
      return refused;
    },
    async commit(decision) {
      const { written } = sink.contents;
      await transaction.commit(decision);
      sink.contents = { ...sink.contents, written };
      return [];
    },
  }));

  const noFence = sinkWith((transaction, sink) => ({
    ...transaction,
    commit(decision) {
      withBooks(sink, { entry: { ...decision.entry, checkpoint: { id: decision.entry.checkpoint.parent } } });
      return transaction.commit(decision);
    },
  }));

  const forgetfulFollower = sinkWith((transaction, sink, { parent }) => ({
    ...transaction,
    commit(decision) {
      if (!decision) sink.contents = { ...sink.contents, held: { id: parent } };
      return transaction.commit(decision);
    },
  }));

  function acknowledgesEarly(options) {
    const source = new MemorySource(options);
    const connect = source.connect.bind(source);
    source.connect = async (context) => {
      const session = await connect(context);
      async function* read(from) {
        for await (const event of session.read(from)) {
          if (event.kind === "piece") source.acknowledged = { [event.partition]: event.position };
          yield event;
        }
      }
      return { ...session, read };
    };
    return source;
  }

  const leavesStateOut = (port) => ({
    ...port,
    postMessage: (message) =>
      port.postMessage(message.report ? { ...message, report: { ...message.report, segments: [] } } : message),
  });

  /** Lets each barrier overtake the turn before it, so the snapshot lacks rows that the checkpoint counts. */
  function misalignsBarriers(port, kind) {
    if (kind !== "main") return port;
    const held = [];
    const withBarrier = (message, barrier) => ({ ...message, turn: { ...message.turn, barrier } });
    return {
      ...port,
      postMessage(message) {
        if (message.kind !== "turn") return port.postMessage(message);
        held.push(message);
        const { barrier } = message.turn;
        if (barrier !== undefined && held.length === 3) {
          held[0] = withBarrier(held[0], barrier);
          held[2] = withBarrier(held[2], undefined);
        }
        while (held.length > (barrier === undefined ? 2 : 0)) port.postMessage(held.shift());
      },
    };
  }

  it.each([
    ["a sink that commits apart from its ledger", plain, { sink: commitsApart }, /rows that are of no checkpoint/],
    ["offsets committed early", plain, { source: acknowledgesEarly }, /Offsets lead/],
    ["a sink with no fence", plain, { sink: noFence }, /fenced/],
    ["a follower that does not check what it holds", followed, { sink: forgetfulFollower }, /Doubled|no reason/],
    ["state left out of the snapshot", deduped, { port: leavesStateOut }, /Doubled/],
    ["a barrier that is not aligned", deduped, { port: misalignsBarriers }, /Lost|Doubled/],
  ])("%s", async (_, { pipeline, options }, double, problem) => {
    const { failures } = await simulateWith({ ...SOUND, ...double }, pipeline, { ...options, seeds: 1000 });
    expect(failures.flatMap(({ problems }) => problems).join("\n")).toMatch(problem);
  });
});
