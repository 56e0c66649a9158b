import { badOption, type KafkaConnection, MARKERS } from "../../clients/kafka/options.ts";
import { messageOf } from "../../data/errors.ts";

/** A pattern that must match a topic's whole name. */
export function topicPattern(pattern: string): RegExp {
  try {
    return new RegExp(`^(?:${new RegExp(pattern).source})$`);
  } catch (error) {
    throw badOption(
      `The pattern for topics is no regular expression. ${messageOf(error)}. For any text, write .* and not *.`,
    );
  }
}

const LOOK_EVERY_MS = 2000;

/** The sorted names of the topics that match, now and then every few seconds. Kafka's own and the markers are left out. */
export async function* matchingTopics(
  connection: KafkaConnection,
  pattern: string,
  signal: AbortSignal,
): AsyncGenerator<string[]> {
  const matcher = topicPattern(pattern);
  const { pool, leave } = (await import("./pool.ts")).joinPool(connection, undefined, signal);
  try {
    for (;;) {
      signal.throwIfAborted();
      yield (await pool.cluster.topicNames()).filter((name) => name !== MARKERS && matcher.test(name)).sort();
      await pool.cluster.pause(LOOK_EVERY_MS);
    }
  } finally {
    leave();
  }
}
