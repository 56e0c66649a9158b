import type { Cluster } from "../../clients/kafka/cluster.ts";
import { Group } from "../../clients/kafka/group.ts";
import { epochEnds, offsetsAt, partitionText } from "../../clients/kafka/offsets.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { SourceContext } from "../source.ts";
import type { Survey } from "./inspect.ts";
import { NO_EPOCH } from "./position.ts";
import { BAD_START, millisecondsOf, type StartAt } from "./start-at.ts";

const refusal = (message: string) => new OnceflowError("usage", BAD_START, message);

/** `whose` starts a sentence about the offsets. */
function requireInLogs(
  { topic, starts, highWatermarks }: Survey,
  offsets: readonly (number | undefined)[],
  whose: string,
) {
  return topic.partitions.map(({ index }) => {
    const [name, start, end] = [partitionText(topic.name, index), starts[index], highWatermarks[index]];
    // A partition that has never held a record has only one place to start.
    const offset = offsets[index] ?? (end === 0 ? 0 : undefined);
    if (offset !== undefined && offset >= start && offset <= end) return offset;
    const what =
      offset === undefined
        ? `has no offset for ${name}`
        : `has offset ${offset} for ${name}, ${offset < start ? "which Kafka has deleted" : "which is past the end"}`;
    throw refusal(
      `${whose} ${what}. That log runs from offset ${start} to ${end}. ` +
        "Choose an offset in the log for each partition, as in --start-at 0=120,1=98.",
    );
  });
}

async function ofGroup(cluster: Cluster, logs: Survey, name: string): Promise<number[]> {
  const { topic } = logs;
  const group = new Group(cluster, name, "Describe");
  const whose = `The consumer group "${name}"`;
  const state = await group.state();
  if (state === undefined) {
    throw refusal(
      `Kafka has no consumer group "${name}". Check its name: Kafka also forgets a group that is long idle.`,
    );
  }
  if (state !== "Empty") {
    throw refusal(`${whose} is active (${state}), so its records would load twice. Stop its consumers, and run again.`);
  }
  const committed = await group.committed(topic);
  // A consumer commits nothing for a topic that has never held a record.
  if (committed.size === 0 && logs.highWatermarks.some((end) => end > 0)) {
    throw refusal(`${whose} has no offsets in the topic "${topic.name}": it never read it, or they have expired.`);
  }
  const found = topic.partitions.map(({ index }) => committed.get(index)?.offset);
  const offsets = requireInLogs(logs, found, whose);
  const epochs = [...committed.values()].filter(({ epoch }) => epoch !== NO_EPOCH);
  for (const [index, end] of await epochEnds(
    cluster,
    topic,
    new Map(epochs.map(({ index, epoch }) => [index, epoch])),
  )) {
    if (end.offset < 0 || end.offset >= offsets[index]) continue;
    const lost = `records of ${partitionText(topic.name, index)} from offset ${end.offset} on that the log has since lost`;
    throw refusal(`${whose} read ${lost}. Choose each partition's offset, as in --start-at 0=120,1=98.`);
  }
  return offsets;
}

async function atTime(cluster: Cluster, logs: Survey, time: number, notice: SourceContext["notice"]) {
  const { topic, starts, lastStable } = logs;
  const text = new Date(time).toISOString();
  if (time > Date.now())
    throw refusal(`The start time ${text} is still to come. To skip what is there, start at latest.`);
  // The ends were noted first, so a record that has come since is not passed over.
  const offsets = (await offsetsAt(cluster, topic, time)).map((offset, index) => offset ?? lastStable[index]);
  const trimmed = offsets.flatMap((offset, i) =>
    offset > 0 && offset === starts[i] ? partitionText(topic.name, i) : [],
  );
  if (trimmed.length > 0) {
    const what = `Kafka holds nothing from before ${text} in ${trimmed.join(", ")}`;
    notice(
      "KAFKA_START_TRIMMED",
      `${what}, so it may have deleted later records too. Reading starts at the oldest left.`,
    );
  }
  return offsets;
}

/** Each partition's first offset to read, by index. */
export async function startOffsets(
  cluster: Cluster,
  logs: Survey,
  startAt: StartAt,
  notice: SourceContext["notice"],
): Promise<readonly number[]> {
  if (startAt === "earliest") return logs.starts;
  if (startAt === "latest") return logs.lastStable;
  if ("time" in startAt) return atTime(cluster, logs, millisecondsOf(startAt.time), notice);
  if ("group" in startAt) return ofGroup(cluster, logs, startAt.group);
  const { name, partitions } = logs.topic;
  const stray = Object.keys(startAt.offsets).find((index) => Number(index) >= partitions.length);
  if (stray) throw refusal(`The topic "${name}" has no partition ${stray}. Its last is ${partitions.length - 1}.`);
  const given = partitions.map(({ index }) => startAt.offsets[index]);
  return requireInLogs(logs, given, "The start point");
}
