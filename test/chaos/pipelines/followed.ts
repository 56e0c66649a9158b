import { file, json, pipeline, postgres, t } from "onceflow";
import { smallSink, smallStandIn } from "./small-sink.ts";

const Visit = t.record({ id: t.int64(), page: t.string(), at: t.timestamp(), tags: t.list(t.string()).optional() });

/** A file into PostgreSQL, and into a plugin that follows it through the outbox. */
export default {
  ...pipeline("followed", (p) => {
    const visits = p.from(file({ path: "visits/*.jsonl", format: json(Visit), metadata: { line: "line" } }));
    visits.to(postgres(undefined).table("archive.Visits"));
    visits
      .filter(["id"], ({ id }) => id % 3n === 0n)
      .to({ sink: smallSink("", "follower"), name: "orders", options: undefined });
  }),
  standIns: { target: smallStandIn },
};
