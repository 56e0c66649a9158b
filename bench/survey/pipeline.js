import { file, json, load, pipeline, postgres, t } from "onceflow";
import { STEPS } from "./steps.js";

const ROWS = {
  calls: t.record({
    seq: t.int64(),
    vessel: t.string(),
    port: t.string(),
    berth: t.int32(),
    logged: t.timestamp(),
    draught: t.float64().nullable(),
    fee: t.decimal(),
    cleared: t.bool(),
    due: t.date(),
    remark: t.string().nullable(),
  }),
  nested: t.record({
    seq: t.int64(),
    pilot: t.record({ rank: t.int32(), surname: t.string() }).nullable(),
    crates: t.list(t.record({ kilos: t.int32(), mark: t.string() })),
  }),
  fleet: t.record({ vessel: t.string(), tonnage: t.int32() }),
};

const { name, options, fleet } = JSON.parse(process.env.SURVEY);

// Only the case that uses Arrow pays for loading it.
const arrow = name === "map-batch" ? await import("apache-arrow") : undefined;

function declare(p) {
  const { steps, rows = "calls" } = STEPS[name];
  const read = (path, kind) => p.from(file({ path, format: json(ROWS[kind]) }));
  const stream = steps(read(options.source.path, rows), { arrow, fleet: () => read(fleet, "fleet") });
  stream.to(postgres(options.target).table(options.table));
}

export default name in STEPS ? pipeline(name, declare) : load(name, options);
