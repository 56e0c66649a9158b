import { json, kafka, pipeline, type Source, t } from "onceflow";
import { MemorySink, type StandIns } from "onceflow/testing";
import { type Build, smallSink, smallStandIn } from "./small-sink.ts";

export type Flaw = Build | "early" | "forgetful" | "drops-all" | "random" | "unknown-sink";

const Order = t.record({ id: t.int32(), cents: t.int32() });

/** Commits offsets as soon as it has read them. */
function hasty(source: Source): Source {
  return {
    ...source,
    async connect(context) {
      const session = await source.connect(context);
      return {
        finite: session.finite,
        inspect: (stored) => session.inspect(stored),
        progress: () => session.progress(),
        close: () => session.close(),
        async *read(from) {
          for await (const event of session.read(from)) {
            if (event.kind === "piece") await session.acknowledge?.({ [event.partition]: event.position });
            yield event;
          }
        },
      };
    },
  };
}

const seen = new Set<number>();

const KEEPS: Partial<Record<Flaw, (id: number) => boolean>> = {
  // State that no snapshot holds.
  forgetful: (id) => !seen.has(id) && !!seen.add(id),
  "drops-all": () => false,
  random: () => Math.random() < 0.5,
};

const standIns: StandIns = {
  source: (source, scratch) =>
    source.id === "hasty"
      ? { ...source, connect: hasty(kafka({ ...scratch, format: source.format })).connect }
      : undefined,
  target: smallStandIn,
};

export default {
  ...pipeline<Flaw>("doubles", (p, flaw) => {
    const metadata = { partition: "part", offset: "position" } as const;
    const source = kafka({ brokers: undefined, topic: "orders", format: json(Order), metadata });
    const sink =
      flaw === "unknown-sink"
        ? new MemorySink()
        : smallSink("", flaw === "apart" || flaw === "unfenced" ? flaw : "sound");
    p.from(flaw === "early" ? { ...source, id: "hasty" } : source)
      .filter(["id"], ({ id }) => KEEPS[flaw]?.(id) ?? true)
      .to({ sink, name: "orders", options: undefined });
  }),
  standIns,
};
