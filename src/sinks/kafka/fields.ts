import { CHANGE } from "../../data/change.ts";
import type { DataType } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { badTopic, type TopicOptions } from "./options.ts";

/** Where each part of a record comes from, as indexes into the schema. A list stands for a JSON object. */
export interface Fields {
  readonly key: number | readonly number[] | undefined;
  readonly value: number | readonly number[];
  readonly headers: number | readonly (readonly [name: string, field: number])[] | undefined;
  readonly timestamp: number | undefined;
  readonly partition: number | undefined;
  readonly change: number | undefined;
}

/** Throws a usage error if the options do not fit the stream. */
export function fieldsOf({ name: topic, options, schema }: SinkInput<TopicOptions>): Fields {
  const { key, value, omit = [], headers, timestamp, partition } = options;
  const names = schema.map(({ name }) => name);
  const find = (option: string, name: string, ...kinds: DataType["kind"][]) => {
    const index = names.indexOf(name);
    const what = `${option} names the field ${JSON.stringify(name)}`;
    if (index < 0) throw badTopic(topic, `${what}, and the stream has only ${names.join(", ")}`);
    const { kind } = schema[index].type;
    if (kinds.length === 0 || kinds.includes(kind)) return index;
    throw badTopic(topic, `${what}, which is ${kind} and must be ${kinds.join(" or ")}`);
  };
  const change = names.includes(CHANGE.name) ? names.indexOf(CHANGE.name) : undefined;
  const omitted = [change, ...omit.map((name) => find("omit", name))];
  return {
    key: typeof key === "string" ? find("key", key) : key?.map((name) => find("key", name)),
    value: value === undefined ? [...names.keys()].filter((index) => !omitted.includes(index)) : find("value", value),
    headers:
      typeof headers === "string"
        ? find("headers", headers, "json")
        : headers && Object.entries(headers).map(([header, name]) => [header, find("headers", name)] as const),
    timestamp: timestamp === undefined ? undefined : find("timestamp", timestamp, "timestamp"),
    partition: partition === undefined ? undefined : find("partition", partition, "int32", "int64"),
    change,
  };
}
