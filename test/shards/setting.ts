import { expect, type TestContext } from "vitest";
import { json, kafka, type Outcome, type RunEvent, type RunOptions, run, t } from "../../src/index.ts";
import type { Pipeline } from "../../src/plan/plan.ts";
import { scratchDatabase } from "../support/database.ts";
import { brokers, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";
import { deleteInternalTopics } from "./orders.ts";

export const Order = t.record({
  id: t.int64(),
  user: t.string(),
  sku: t.string(),
  token: t.int64(),
  qty: t.int32(),
  at: t.timestamp(),
});

/** A topic, a database and a name for one test's pipeline. */
export async function setting({ onTestFinished }: TestContext, partitions: number) {
  const [topic, db] = await Promise.all([scratchTopic({ partitions }), scratchDatabase()]);
  const name = uniqueName();
  const options = (more: RunOptions): RunOptions => ({ name, state: scratchFolder(), checkpointEvery: 100, ...more });
  const stops: (() => Promise<unknown>)[] = [];
  onTestFinished(async () => {
    await Promise.all(stops.map((stop) => stop()));
    await deleteInternalTopics(name);
  });

  /** A run that follows the topic. */
  function start(program: Pipeline, more: RunOptions) {
    const [controller, events] = [new AbortController(), [] as RunEvent[]];
    const outcome = run(
      program,
      options({ ...more, signal: controller.signal, onEvent: (event) => events.push(event) }),
    );
    const stop = (): Promise<Outcome> => {
      controller.abort();
      return outcome;
    };
    stops.push(stop);
    const standing = () => events.findLast((event) => event.kind === "shards");
    const starts = () => events.flatMap((event) => (event.kind === "started" ? [event.shard] : []));
    const holds = (count: number) =>
      until(`a hand of ${count} shards`, () => {
        const { member, held = [] } = standing() ?? {};
        return member && held.length === count && held.every((shard) => starts().includes(shard)) && held;
      }) as Promise<readonly number[]>;
    return { outcome, stop, events, starts, holds };
  }

  async function toEnd(program: Pipeline, more: RunOptions = {}): Promise<Outcome> {
    const outcome = await run(program, options({ until: "end", ...more }));
    expect(outcome).toMatchObject({ kind: "done" });
    return outcome;
  }

  const source = (more = {}) => kafka({ brokers, topic: topic.name, format: json(Order), ...more });
  const addPartitions = (count: number) =>
    withAdmin((admin) => admin.createPartitions({ topicPartitions: [{ topic: topic.name, count }] }));
  return { addPartitions, topic, db, name, options, start, toEnd, source };
}

export type Setting = Awaited<ReturnType<typeof setting>>;
